// Which messages may be edited or answered again. These are the server's rules, so that it has no cause to refuse.

/** The message that began each turn that may be replaced, by the turn's id. */
export function editableMessages(transcript) {
  const messages = new Map();
  if (transcript.state.held_by !== null) return messages;
  const lastByStaff = transcript.entries.findLastIndex(({ kind, author }) => kind === "hands" && author != null);
  const begun = new Set();
  for (const [index, entry] of transcript.entries.entries()) {
    if (!isByUser(entry) || begun.has(entry.turn)) continue;
    begun.add(entry.turn);
    if (index > lastByStaff && transcript.turns.get(entry.turn)?.isInternal === false) messages.set(entry.turn, entry);
  }
  return messages;
}

/** Only a turn's first message would be sent again, so one that others have joined is left alone. */
export function turnToRegenerate({ transcript, outbox }) {
  if (transcript.state.is_busy || outbox.isSending) return null;
  const { latestTurn, entries } = transcript;
  return entries.filter((entry) => entry.turn === latestTurn && isByUser(entry)).length === 1 ? latestTurn : null;
}

/** The turns that will be gone if the edits that are on their way are taken. */
export function turnsBeingReplaced({ transcript, outbox }) {
  const onTheirWay = outbox.messages.filter(({ edit, status }) => edit && ["sending", "accepted"].includes(status));
  return new Set(onTheirWay.flatMap(({ edit }) => transcript.turnsBetween(edit.first, edit.last)));
}

function isByUser({ kind, role }) {
  return kind === "message" && role === "user";
}
