// A tool call as the user is told of it: a step. Each state is a key of the words' `steps`.

/** Of one of the `state` event's open calls. */
export function stateOfOpen({ status, by, background }) {
  if (status === "awaiting_approval") return by === "owner" ? "needs_confirmation" : "needs_approval";
  if (status === "waiting" && by === "owner") return "needs_answer";
  if (status === "waiting" && by === "staff") return "needs_staff";
  if (background) return "background";
  return status === "waiting" ? "waiting" : "working";
}

/** Of one of the transcript's calls. */
export function stateOf(call, openCalls) {
  if (call.outcome) return stateOfEnded(call.outcome);
  const open = openCalls.find(({ id }) => id === call.id);
  return open ? stateOfOpen(open) : "working";
}

function stateOfEnded({ status, error, effect }) {
  if (status === "completed" || error?.code === "unreadable_result") return "done";
  if (status === "interrupted" || error?.code === "stopped") return "doubtful";
  // The tool had run, and only its wait was cut short.
  const hasBegunSomething = effect && effect !== "read" && ["wait_cancelled", "wait_expired"].includes(error?.code);
  if (hasBegunSomething) return "doubtful";
  return status === "hidden" ? "ended" : status;
}

/** What a turn that ended early has left behind: [{ fate: "done" | "doubtful" | "open", name, detail }]. */
export function leftBehindBy(turn, transcript) {
  const left = [];
  for (const call of transcript.calls.values()) {
    // A background call's outcome is told by a later turn. If that is stopped, nothing else says what happened.
    if (call.turn !== turn && call.outcome?.outcome_turn !== turn) continue;
    if (call.outcome?.effect === "read" || isRequestForPerson(call)) continue;
    const state = stateOf(call, transcript.state.calls);
    if (state === "done") left.push({ fate: "done", name: call.name, detail: sentenceIn(call.outcome.result) });
    else if (state === "doubtful") left.push({ fate: "doubtful", name: call.name });
    else if (transcript.state.calls.some(({ id }) => id === call.id)) left.push({ fate: "open", name: call.name });
  }
  return left;
}

/** The HandOff toolkit's. The `hands` events tell of it better. */
export function isRequestForPerson(call) {
  return call.name === "ask_for_a_person";
}

function sentenceIn(result) {
  return typeof result === "string" && result.length <= 200 ? result : null;
}
