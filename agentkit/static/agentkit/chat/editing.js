// Editing a message in its place in the log, and asking for an answer again. The composer's own draft is left alone.
import { editableMessages } from "./edits.js";
import { Problem } from "./problems.js";

const NO_USE_EDITING = ["withdrawn", "taken_over", "forbidden", "bad_file"];

export class Editing {
  #options;

  /** `options` has the `composer`, `limits`, `conversation()`, `complain(problem)`, `focusOn(name)` and `onSend()`. */
  constructor(options) {
    this.#options = options;
  }

  get text() {
    return this.#conversation.editDraft.text;
  }

  set text(text) {
    this.#conversation.editDraft = { ...this.#conversation.editDraft, text, isChanged: true };
  }

  open(turn, text = null) {
    const message = this.#editable(turn);
    if (!message) return;
    this.#conversation.editDraft = { turn, text: text ?? message.text, isChanged: text !== null };
    this.#options.complain(null);
    this.#options.focusOn(`editor-${turn}`);
  }

  cancel(turn) {
    this.#conversation.editDraft = null;
    this.#options.complain(null);
    this.#options.focusOn(`edit-${turn}`);
  }

  submit(turn, text) {
    const message = this.#editable(turn);
    if (!message || !this.#conversation.editDraft || !(text || message.files.length)) return;
    if ([...text].length > this.#options.limits.characters) return this.#options.complain(new Problem("long_message"));
    this.#conversation.editDraft = null;
    this.#send(message, text);
  }

  regenerate(turn) {
    const message = this.#editable(turn);
    if (message) this.#send(message, message.text.replaceAll("\r\n", "\n"));
  }

  /** Gives the user an outbox message to change: in the editor if it is an edit that could yet be taken. */
  takeBack(key) {
    const message = this.#conversation.outbox.takeBack(key);
    const { edit, problem, text } = message;
    const mayBeTaken = edit && this.#editable(edit.turn) && !NO_USE_EDITING.includes(problem?.kind);
    if (mayBeTaken && !this.#conversation.editDraft) this.open(edit.turn, text);
    else this.#options.composer.restore(message);
  }

  /** Another tab may replace the message, or staff take over, while it is being edited. What was typed is kept. */
  closeIfTooLate() {
    const conversation = this.#conversation;
    const draft = conversation?.editDraft;
    if (!draft || !conversation.isLoaded) return;
    if (!conversation.transcript.isGone && this.#editable(draft.turn)) return;
    conversation.editDraft = null;
    if (!draft.isChanged) return;
    this.#options.composer.restore({ text: draft.text, files: [] });
    this.#options.complain(new Problem("edit_closed"));
  }

  get #conversation() {
    return this.#options.conversation();
  }

  #editable(turn) {
    const { transcript } = this.#conversation;
    return transcript.state && editableMessages(transcript).get(turn);
  }

  #send(message, text) {
    this.#conversation.replace(message, text);
    this.#options.onSend();
  }
}
