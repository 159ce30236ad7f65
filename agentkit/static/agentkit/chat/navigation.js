// Which conversation a tab shows. That is kept in the browser's history, so Back and reloading work, and the page's
// address stays the project's own.
import { Conversation, hasSavedMessages } from "./conversation.js";
import { delayAfter, pause } from "./pauses.js";

export class Navigation {
  /** Null until it is known which conversation to show. */
  current = null;
  /** Why that isn't known yet. */
  problem = null;

  #options;
  #visited = new Map();
  #otherTabs = null;
  #isChosen = false;

  /** `options` has the `scope`, `api` and `storage`, `onChange()`, `onMove()`, and `isWriting()`. */
  constructor(options) {
    this.#options = options;
  }

  /** Runs until the signal is aborted. */
  async start(signal) {
    const otherTabs = (this.#otherTabs = new BroadcastChannel(this.#options.scope));
    otherTabs.addEventListener("message", ({ data: id }) => this.#startedInAnotherTab(id));
    addEventListener("popstate", () => this.#showRemembered(), { signal });
    signal.addEventListener("abort", () => {
      otherTabs.close();
      this.#otherTabs = null;
      this.current?.leave();
    });
    if (this.current) return this.current.enter();

    this.#showRemembered();
    // After a trip to the sign-in page, the history has a new entry. What could not be sent must not be hidden.
    const last = this.#options.storage.get("last");
    if (!this.current && last && hasSavedMessages(last.id, this.#options.storage)) this.replace(last.id);
    for (let failures = 1; !this.current && !signal.aborted; failures++) {
      try {
        const { results } = await this.#options.api.conversations({ limit: 1 });
        if (this.current || signal.aborted) return;
        // Having none is not remembered, so that a reload finds one that was begun elsewhere.
        if (results.length) this.replace(results[0].id);
        else this.#show(null);
      } catch (problem) {
        this.problem = problem;
        this.#options.onChange();
        await pause(delayAfter(problem, failures), signal);
      }
    }
  }

  /** The user's choice: a conversation's id, or null for a new one. */
  go(id) {
    if (this.current?.id === id) return;
    this.#push(id);
    this.#isChosen = id !== null;
  }

  replace(id) {
    history.replaceState(this.#stateFor(id), "");
    this.#show(id);
  }

  #push(id) {
    // The page may have added an entry of its own since, as a link to an anchor does.
    if (this.current) history.replaceState(this.#stateFor(this.current.id), "");
    history.pushState(this.#stateFor(id), "");
    this.#show(id);
  }

  #stateFor(id) {
    return { ...history.state, [this.#options.scope]: id };
  }

  #showRemembered() {
    const id = history.state?.[this.#options.scope];
    if (id !== undefined && id !== this.current?.id) this.#show(id);
  }

  #show(id) {
    const { api, storage, onChange, onMove } = this.#options;
    if (!this.#visited.has(id)) {
      this.#visited.set(id, new Conversation(id, { api, storage, onChange, onStart: (each) => this.#started(each) }));
    }
    this.current?.leave();
    this.current = this.#visited.get(id);
    this.problem = null;
    storage.set("last", { id });
    this.current.enter();
    onMove();
  }

  #started(conversation) {
    this.#visited.delete(null);
    this.#visited.set(conversation.id, conversation);
    if (conversation === this.current) {
      history.replaceState(this.#stateFor(conversation.id), "");
      this.#options.storage.set("last", { id: conversation.id });
    }
    this.#otherTabs?.postMessage(conversation.id);
  }

  /** Every tab moves to the new conversation, unless the user is in the middle of something there. */
  #startedInAnotherTab(id) {
    const { current } = this;
    if (!current || current.outbox.messages.length) return;
    if (current.id === null) return this.replace(id);
    const isInUse = current.canStop || current.transcript.isWithPeople || this.#options.isWriting();
    if (!isInUse && !this.#isChosen) this.#push(id);
  }
}
