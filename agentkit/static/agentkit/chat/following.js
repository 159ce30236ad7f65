// Keeps a page up to date with one conversation, by a stream or by polling, and rejoins after any failure.
import { delayAfter, pause } from "./pauses.js";
import { noConnection, Problem } from "./problems.js";
import { withStreamSlot } from "./stream-slots.js";

export const TURNS_A_PAGE = 30;
const POLL_INTERVAL = { busy: 700, idle: 2500, hidden: 20_000 };

export class Follower {
  /** Why the page is not up to date, if it isn't. */
  problem = null;

  #api;
  #transcript;
  #onChange;
  #lastEventId = null;
  #pausing = new AbortController();

  constructor(api, transcript, onChange) {
    this.#api = api;
    this.#transcript = transcript;
    this.#onChange = onChange;
  }

  /** The user has just done something, so don't wait for the next poll or attempt. */
  hurry() {
    this.#pausing.abort();
  }

  async follow(conversationId, signal) {
    signal.addEventListener("abort", () => this.hurry());
    let failures = 0;
    while (!signal.aborted && !this.#transcript.isGone) {
      const pausing = (this.#pausing = new AbortController());
      const { problem, hasCaughtUp } = await this.#readOnce(conversationId, signal);
      if (signal.aborted) return;
      if (hasCaughtUp) failures = 0;
      if (problem) {
        failures += 1;
        if (problem.kind === "gone") this.#transcript.isGone = true;
        // A stream that breaks once is usually back before anyone could read about it.
        if (!hasCaughtUp) this.problem = problem;
        this.#onChange();
      }
      await pause(problem ? delayAfter(problem, failures) : this.#pollInterval(), pausing.signal);
    }
  }

  async #readOnce(conversationId, signal) {
    const request = new AbortController();
    signal.addEventListener("abort", () => request.abort(), { signal: request.signal });
    let hasCaughtUp = false;
    try {
      await withStreamSlot(request, async (follow) => {
        const from = this.#lastEventId ? { last_event_id: this.#lastEventId } : { last: TURNS_A_PAGE };
        for await (const event of this.#api.events(conversationId, { ...from, follow }, request)) {
          if (signal.aborted) return;
          if (this.#transcript.isOutdatedBy(event)) {
            hasCaughtUp = true;
            return this.#startAgain();
          }
          this.#lastEventId = event.id;
          this.#transcript.apply(event);
          if (event.type === "state") {
            hasCaughtUp = true;
            this.problem = null;
          }
          this.#onChange(event);
        }
      });
      return { hasCaughtUp, problem: hasCaughtUp ? null : noConnection() };
    } catch (error) {
      if (!(error instanceof Problem)) reportError(error);
      if (request.signal.reason === "gave way") return { hasCaughtUp, problem: null };
      return { hasCaughtUp, problem: error instanceof Problem ? error : noConnection() };
    }
  }

  /** No earlier page would join up with what is left, since messages of no turn may lie between the two. */
  #startAgain() {
    this.#lastEventId = null;
    this.#transcript.clear();
    this.#onChange();
    this.hurry();
  }

  #pollInterval() {
    if (document.hidden) return POLL_INTERVAL.hidden;
    return this.#transcript.state?.is_busy ? POLL_INTERVAL.busy : POLL_INTERVAL.idle;
  }
}
