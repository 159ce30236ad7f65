// The messages that the user has sent and the transcript doesn't show yet. They go one at a time, in order. Each keeps
// one idempotency key through every attempt, and through a reload, so the server takes it once.
import { newKey } from "./keys.js";
import { backoff, pause } from "./pauses.js";

const ATTEMPTS = 6;

export class Outbox {
  /** Each has a `status`: "sending", "accepted", "refused", or "unconfirmed" if it may or may not have arrived. */
  messages;

  #deliver;
  #onChange;
  #work = Promise.resolve();
  #halting = new AbortController();
  #takenBack = null;

  /** `deliver(message)` posts one, and gives its turn. `saved` is an earlier page's `toSave()`. */
  constructor({ deliver, onChange, saved = [] }) {
    this.#deliver = deliver;
    this.#onChange = onChange;
    this.messages = saved.map((message) => ({ ...message, files: [], mayHaveArrived: true }));
    for (const message of this.messages) {
      if (message.status === "sending") this.#enqueue(message);
    }
  }

  get isSending() {
    return this.messages.some(({ status }) => status === "sending" || status === "accepted");
  }

  /** Files can't be saved. Without them it is another message, so it is left for the user to edit. */
  toSave() {
    return this.messages
      .filter(({ status }) => status !== "accepted")
      .map(({ key, text, status, files, knownTurns, edit, hasLostFiles }) => {
        const lost = hasLostFiles || files.length > 0;
        return {
          key,
          text,
          knownTurns,
          edit,
          hasLostFiles: lost,
          status: lost && status === "sending" ? "unconfirmed" : status,
        };
      });
  }

  /** `knownTurns` are those that already have this text, and so are not this message. Null if that isn't known.
   *  An `edit` has the `turn` that it replaces, that turn's `files`, and the `first` and `last` sequences that go. */
  add(text, files, knownTurns, edit) {
    const isSame = (other) =>
      other?.text === text &&
      other.edit?.turn === edit?.turn &&
      !other.hasLostFiles &&
      namesOf(other.files) === namesOf(files);
    // Whoever writes the same again, while the first is in doubt, means it once.
    let message = this.messages.find((other) => other.status !== "accepted" && isSame(other));
    if (!message) {
      message = isSame(this.#takenBack) ? this.#takenBack : { key: newKey(), text, files, knownTurns };
      this.messages.push(message);
    }
    message.edit = edit;
    this.#takenBack = null;
    this.send(message.key);
  }

  send(key) {
    const message = this.messages.find((each) => each.key === key);
    if (message.status === "sending") return;
    Object.assign(message, { status: "sending", problem: null });
    this.#enqueue(message);
    this.#onChange();
  }

  /** For the user to edit. */
  takeBack(key) {
    this.#takenBack = this.messages.find((each) => each.key === key);
    this.messages = this.messages.filter((each) => each.key !== key);
    this.#onChange();
    return this.#takenBack;
  }

  /** Forgets the messages that the transcript has reached. Returns whether there were any. */
  settle({ inputs, latestTurnSequence }) {
    // One that an edit withdrew before this page heard of it is never among the inputs.
    const isReached = ({ turn, sequence }) =>
      sequence < latestTurnSequence || inputs.some((each) => each.turn === turn);
    const isSettled = (message) =>
      message.status === "unconfirmed"
        ? seemsToHaveArrived(message, inputs)
        : message.status === "accepted" && isReached(message);
    const count = this.messages.length;
    this.messages = this.messages.filter((message) => !isSettled(message));
    return this.messages.length < count;
  }

  /** Makes no more attempts at what is here. `then` runs once no request is in flight, and before any later message. */
  halt(then) {
    this.#halting.abort();
    this.#halting = new AbortController();
    const halted = this.#work.then(then);
    this.#work = halted.catch(() => {});
    return halted;
  }

  #enqueue(message) {
    const { signal } = this.#halting;
    this.#work = this.#work.then(() => this.#attempt(message, signal)).then(this.#onChange);
  }

  async #attempt(message, signal) {
    for (let attempt = 1; attempt <= ATTEMPTS && !signal.aborted; attempt++) {
      try {
        const { id, sequence } = await this.#deliver(message);
        message.turn = id;
        message.sequence = sequence;
        message.status = "accepted";
        message.problem = null;
        return;
      } catch (problem) {
        message.problem = problem;
        if (!problem.isPassing) break;
        message.mayHaveArrived = true;
        this.#onChange();
        if (attempt < ATTEMPTS) await pause(backoff(attempt), signal);
      }
    }
    const isRefused = message.problem && !message.problem.isPassing;
    message.status = message.mayHaveArrived && !isRefused ? "unconfirmed" : "refused";
  }
}

/** The stream can bring a message before the reply to its request does, or in place of a reply that was lost. */
export function seemsToHaveArrived(message, inputs) {
  if (message.status === "refused" || !message.knownTurns) return false;
  return inputs.some((input) => hasText(input, message.text) && !message.knownTurns.includes(input.turn));
}

/** A form with files sends its line breaks as CRLF. */
export function hasText(input, text) {
  return input.text.replaceAll("\r\n", "\n") === text;
}

function namesOf(files) {
  return JSON.stringify(files.map(({ name, size, lastModified }) => [name, size, lastModified]));
}
