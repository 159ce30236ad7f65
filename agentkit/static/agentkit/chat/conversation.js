// One conversation, and all that the user can do in it. A new one has no id until its first message is sent.
import { Follower, TURNS_A_PAGE } from "./following.js";
import { newKey } from "./keys.js";
import { hasText, Outbox } from "./outbox.js";
import { backoff, pause } from "./pauses.js";
import { Problem } from "./problems.js";
import { Ratings } from "./ratings.js";
import { isRequestForPerson } from "./steps.js";
import { Transcript } from "./transcript.js";

const TITLE_LENGTH = 80;
const STOP_ATTEMPTS = 4;
const ENDED = ["completed", "failed", "denied", "cancelled", "interrupted"];

export class Conversation {
  transcript = new Transcript();
  isStopping = false;

  #api;
  #storage;
  #onChange;
  #onStart;
  #follower;
  #shown = null;
  #opening;
  #editDraft;
  #lookingUp = Promise.resolve();

  constructor(id, { api, storage, onChange, onStart }) {
    this.id = id;
    this.#api = api;
    this.#storage = storage;
    this.#onChange = onChange;
    this.#onStart = onStart;
    this.#follower = new Follower(api, this.transcript, (event) => this.#heard(event));
    const saved = storage.get(this.#storageName);
    this.#opening = saved?.opening;
    this.#editDraft = storage.get(`edit-${id}`);
    this.ratings = new Ratings(this.transcript, { post: (path, body) => api.post(path, body), onChange });
    this.outbox = new Outbox({
      saved: saved?.messages,
      deliver: (message) => this.#deliver(message),
      onChange: () => this.#outboxChanged(),
    });
  }

  get isLoaded() {
    return !this.id || this.transcript.state !== null;
  }

  get connectionProblem() {
    return this.#follower.problem;
  }

  get canStop() {
    const { state, isWithPeople } = this.transcript;
    return this.isStopping || Boolean(state?.is_busy) || (this.outbox.isSending && !isWithPeople);
  }

  /** The edit that is being typed, if any: { turn, text, isChanged }. */
  get editDraft() {
    return this.#editDraft;
  }

  set editDraft(draft) {
    this.#editDraft = draft;
    this.#storage.set(`edit-${this.id}`, draft);
  }

  /** Follows the conversation until `leave`. Its outbox goes on sending either way. */
  enter() {
    this.leave();
    this.#shown = new AbortController();
    if (this.id) this.#follower.follow(this.id, this.#shown.signal);
  }

  leave() {
    this.#shown?.abort();
    this.#shown = null;
  }

  send(text, files) {
    this.outbox.add(text, files, this.#turnsKnownToSay(text));
  }

  /** Sends the text in place of one of the transcript's messages, with that message's files. */
  replace({ turn, files }, text) {
    const { turns, latestTurnSequence } = this.transcript;
    const edit = { turn, files, first: turns.get(turn).sequence, last: latestTurnSequence };
    this.outbox.add(text, [], [turn, ...this.#turnsKnownToSay(text)], edit);
  }

  async stop() {
    if (this.isStopping) return;
    this.isStopping = true;
    this.#onChange();
    // A message that is in flight may arrive after the first request, so a second one follows it.
    const isInFlight = this.outbox.messages.some(({ status }) => status === "sending");
    const first = this.#cancelTurns();
    first.catch(() => {}); // it is awaited below, which may be much later
    try {
      await this.outbox.halt(() => (isInFlight ? first.then(() => this.#cancelTurns()) : first));
    } finally {
      this.isStopping = false;
      this.#onChange();
    }
  }

  /** `action` is "approve", "deny", "resolve" or "cancel". */
  decide(callId, action, body) {
    return this.#post(`tool-executions/${callId}/${action}/`, body);
  }

  retry(turnId) {
    return this.#post(`turns/${turnId}/retry/`);
  }

  async loadEarlierTurns() {
    const before = this.transcript.firstTurnSequence;
    const earlier = new Transcript();
    for await (const event of this.#api.events(this.id, { before, last: TURNS_A_PAGE, follow: false })) {
      earlier.apply(event);
    }
    if (this.transcript.firstTurnSequence !== before) return; // a second click asked for the same page
    this.transcript.prepend(earlier);
    this.#lookUpCallsSoon();
    this.#onChange();
  }

  get #storageName() {
    return storageNameOf(this.id);
  }

  #turnsKnownToSay(text) {
    if (!this.isLoaded) return null;
    const same = this.transcript.inputs.filter((input) => hasText(input, text)).map((input) => input.turn);
    return [...same, ...this.outbox.messages.map((message) => message.turn).filter(Boolean)];
  }

  #heard(event) {
    if (this.outbox.messages.length && this.outbox.settle(this.transcript)) this.#save();
    if (this.transcript.state && ["state", "tool_result"].includes(event?.type)) this.#lookUpCallsSoon();
    this.#onChange();
  }

  #lookUpCallsSoon() {
    this.#lookingUp = this.#lookingUp.then(() => this.#lookUpCalls());
  }

  /** One at a time, and the newest first, so that a long history doesn't take up the browser's connections. */
  async #lookUpCalls() {
    for (const call of this.transcript.callsToLookUp().reverse()) {
      if (isRequestForPerson(call)) continue;
      try {
        const execution = await this.#api.get(`tool-executions/${call.id}/`);
        if (ENDED.includes(execution.status)) call.outcome = execution;
      } catch (problem) {
        if (problem.kind !== "gone") return; // the next `state` event starts it again
        call.outcome = { status: "hidden" };
      }
      this.#onChange();
    }
  }

  #outboxChanged() {
    this.outbox.settle(this.transcript);
    this.#save();
    this.#onChange();
  }

  #save() {
    const messages = this.outbox.toSave();
    this.#storage.set(this.#storageName, messages.length && { messages, opening: this.#opening });
  }

  async #deliver({ key, text, files, edit }) {
    if (!this.id) await this.#start(text || files[0].name);
    let body = edit ? { input: text, replaces: edit.turn, keep_files: true } : { input: text };
    if (files.length) {
      body = new FormData();
      body.append("input", text);
      for (const file of files) body.append("files", file);
    }
    return this.#post(`conversations/${this.id}/turns/`, body, key);
  }

  async #start(text) {
    // The server knows a repeat by the key and the title together, so both are kept.
    this.#opening ??= { key: newKey(), title: titleFrom(text) };
    this.#save();
    const { id } = await this.#api.start(this.#opening.title, this.#opening.key);
    this.#storage.set(this.#storageName, null);
    this.id = id;
    this.#save();
    if (this.#shown) this.enter();
    this.#onStart(this);
  }

  async #cancelTurns() {
    for (let attempt = 1; this.id; attempt++) {
      try {
        return await this.#post(`conversations/${this.id}/cancel/`);
      } catch (problem) {
        if (!problem.isPassing) throw problem;
        if (attempt === STOP_ATTEMPTS) throw new Problem("not_stopped");
        await pause(backoff(attempt), new AbortController().signal);
      }
    }
  }

  async #post(path, body, idempotencyKey) {
    const reply = await this.#api.post(path, body, idempotencyKey);
    this.#follower.hurry();
    return reply;
  }
}

export function hasSavedMessages(id, storage) {
  return storage.get(storageNameOf(id)) !== null;
}

function storageNameOf(id) {
  return `outbox-${id ?? "new"}`;
}

function titleFrom(text) {
  const characters = [
    ...text
      .slice(0, 1000)
      .replace(/[\s\0]+/g, " ")
      .trim(),
  ];
  return characters.slice(0, TITLE_LENGTH).join("") + (characters.length > TITLE_LENGTH ? "…" : "");
}
