// What a conversation's events add up to. It knows nothing of the page or the network.

export class Transcript {
  /** Messages, tool calls, their files and sources, changes of hands and the endings of turns, oldest first. */
  entries = [];
  /** The tool calls among the entries, by id. */
  calls = new Map();
  /** The turns that have begun, by id: { sequence, isInternal, rating, hasEnded }. Withdrawn ones stay. */
  turns = new Map();
  /** The reply that is being written. */
  draft = "";
  /** The latest `state` event. It is null until the page has caught up. */
  state = null;
  /** Every turn from this one on is either here or withdrawn. */
  firstTurnSequence = null;
  latestTurn = null;
  isGone = false;

  #inputs = [];

  get hasEarlierTurns() {
    return this.firstTurnSequence > 1;
  }

  get latestTurnSequence() {
    return this.turns.get(this.latestTurn)?.sequence ?? 0;
  }

  get isWithPeople() {
    return this.state !== null && (this.state.held_by !== null || this.state.waits_for_person);
  }

  /** What the user has said, as far as the server has it: [{ turn, text }]. Earlier pages add nothing to it. */
  get inputs() {
    return [...this.#inputs, ...(this.state?.queued ?? []).map(({ id, text }) => ({ turn: id, text }))];
  }

  prepend(earlier) {
    this.entries = [...earlier.entries, ...this.entries];
    for (const [id, call] of this.calls) {
      // A `state` event may have told of a background call. The one among the entries is what must be kept up to date.
      if (earlier.calls.has(id)) earlier.calls.get(id).outcome ??= call.outcome;
      else earlier.calls.set(id, call);
    }
    this.calls = earlier.calls;
    this.turns = new Map([...earlier.turns, ...this.turns]);
    this.firstTurnSequence = earlier.firstTurnSequence ?? this.firstTurnSequence;
  }

  /** The ids of the turns with these sequences, and those between. */
  turnsBetween(first, last) {
    return [...this.turns].filter(([, { sequence }]) => first <= sequence && sequence <= last).map(([id]) => id);
  }

  /** Whether the event tells of an edit of a turn from before those that are here. */
  isOutdatedBy({ type, data }) {
    return type === "turn" && data.withdrew_from != null && data.withdrew_from < (this.firstTurnSequence ?? 0);
  }

  /** The inputs stay, since the outbox knows by them what has arrived. */
  clear() {
    Object.assign(this, new Transcript());
  }

  apply({ type, data }) {
    switch (type) {
      case "turn":
        return this.#beginTurn(data);
      case "text_delta":
        this.draft += data.text;
        return;
      case "reset":
        this.draft = "";
        return;
      case "message":
        return this.#addMessage(data);
      case "tool_call":
        this.#call(data).isOwn = true;
        return;
      case "approval":
      case "wait":
        // A sub-agent's tool call has no `tool_call` event, so this may be the first that is heard of it.
        this.#call(data);
        return;
      case "tool_result":
        return this.#endCall(data);
      case "tool_output":
        this.entries.push({ ...data, kind: "output", key: `output-${data.id}` });
        return;
      case "status":
        if (data.reason === "retried") this.#reopenTurn(data.turn);
        return;
      case "done":
        return this.#endTurn(data);
      case "hands":
        this.entries.push({ ...data, kind: "hands", key: `hands-${data.sequence}` });
        return;
      case "state":
        this.state = data;
        for (const call of data.calls) {
          if (call.background) this.#know({ ...call, turn: this.latestTurn });
        }
        return;
      case "deleted":
        this.isGone = true;
    }
  }

  /** The calls whose results no event will bring, and which seem to have ended: sub-agents' and background ones. */
  callsToLookUp() {
    const open = new Set([this.state.person_request, ...this.state.calls.map((call) => call.id)]);
    return [...this.calls.values()].filter(({ id, outcome, isOwn, isSubmitted }) => {
      if (!outcome) return !open.has(id) && (isSubmitted || !isOwn);
      // One that ends while people have the conversation gets its outcome turn only when they hand it back.
      return outcome.background && !outcome.outcome_turn && !this.isWithPeople;
    });
  }

  #beginTurn({ turn, sequence, internal, unsent, rating, withdrew_from: withdrewFrom }) {
    if (withdrewFrom) this.#withdraw(withdrewFrom, sequence - 1);
    this.firstTurnSequence ??= withdrewFrom ?? sequence;
    this.turns.set(turn, { sequence, isInternal: internal, rating, hasEnded: false });
    this.latestTurn = turn;
    if (!unsent) return;
    this.#inputs.push({ turn, text: unsent.text });
    this.entries.push({ ...unsent, kind: "message", key: `unsent-${turn}`, turn, role: "user", isUnsent: true });
  }

  #withdraw(first, last) {
    const gone = new Set(this.turnsBetween(first, last));
    this.entries = this.entries.filter((entry) => !gone.has(entry.turn));
    this.calls = new Map([...this.calls].filter(([, call]) => !gone.has(call.turn)));
    this.draft = "";
  }

  #addMessage(message) {
    this.draft = "";
    if (message.role === "user") {
      this.#inputs.push({ turn: message.turn, text: message.text });
      this.#remove(`unsent-${message.turn}`);
    }
    if (message.text.trim() || message.files.length)
      this.entries.push({ ...message, kind: "message", key: message.id });
  }

  /** A call joins the entries at its own first event. A `state` event may have told of it before that. */
  #call(data) {
    const call = this.#know(data);
    if (!call.isListed) this.entries.push(Object.assign(call, { turn: data.turn, isListed: true }));
    return call;
  }

  #know({ id, name, turn }) {
    if (!this.calls.has(id)) this.calls.set(id, { kind: "call", key: id, id, name, turn, outcome: null });
    return this.calls.get(id);
  }

  #endCall(data) {
    const call = this.#call(data);
    if (data.status === "submitted") call.isSubmitted = true;
    else call.outcome = data;
  }

  #reopenTurn(turn) {
    if (this.turns.has(turn)) this.turns.get(turn).hasEnded = false;
    this.#remove(`ending-${turn}`);
  }

  #endTurn({ turn, status, error, output_text: answer }) {
    if (this.turns.has(turn)) this.turns.get(turn).hasEnded = true;
    const own = this.entries.filter((entry) => entry.turn === turn && entry.kind !== "output");
    if (status !== "completed") {
      const rejection = error?.code === "input_rejected" ? error.message : null;
      if (rejection || !own.some((entry) => entry.isUnsent)) {
        this.entries.push({ kind: "ending", key: `ending-${turn}`, turn, status, code: error?.code, rejection });
      }
    } else if (answer && own.at(-1)?.kind === "call" && !own.some((entry) => entry.text?.trim() === answer.trim())) {
      // A terminal tool gave the answer, so no message holds it.
      this.entries.push({ kind: "message", key: `answer-${turn}`, turn, role: "assistant", text: answer, files: [] });
    }
  }

  #remove(key) {
    this.entries = this.entries.filter((entry) => entry.key !== key);
  }
}
