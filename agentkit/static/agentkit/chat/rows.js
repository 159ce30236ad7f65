// From a conversation to the rows of its log, as plain objects. row-elements.js draws them.
import { editableMessages, turnsBeingReplaced, turnToRegenerate } from "./edits.js";
import { seemsToHaveArrived } from "./outbox.js";
import { isRequestForPerson, leftBehindBy, stateOf } from "./steps.js";

const ENDINGS = {
  cancelled: "stopped",
  taken_over: "taken_over",
  refused: "declined",
  content_filter: "declined",
  input_rejected: "declined",
  spending_cap: "unavailable",
  unpriced_model: "unavailable",
};
const NEED_EDITING = ["bad_file", "bad_message", "too_large", "withdrawn", "taken_over"];

/** A row that `isReplaced` is not shown while an edit is on its way, and comes back if that is refused. */
export function rowsOf(conversation, features) {
  const { transcript, outbox } = conversation;
  const rows = transcript.state ? storedRows(conversation, features) : [];
  const isReplaced = turnsBeingReplaced(conversation).has(transcript.latestTurn);
  if (transcript.state?.is_busy && transcript.draft.trim()) {
    const text = transcript.draft;
    rows.push({ kind: "message", key: "draft", from: "agent", text, files: [], isDraft: true, isReplaced });
  } else if (transcript.state?.is_busy && !rows.some((row) => row.holdsTheTurn)) {
    rows.push({ kind: "working", key: "working", isReplaced });
  }

  const stored = new Set(transcript.entries.map((entry) => entry.turn));
  for (const { id, text, files } of transcript.state?.queued ?? []) {
    if (!stored.has(id))
      rows.push({ kind: "message", key: `queued-${id}`, from: "user", text, files, delivery: "queued" });
  }
  for (const message of outbox.messages) {
    if (!seemsToHaveArrived(message, transcript.inputs)) rows.push(outboxRow(message, transcript));
  }
  markSpeakers(rows);
  return rows;
}

function storedRows(conversation, { allowsEdits, showsRatings }) {
  const { transcript, editDraft, ratings } = conversation;
  const editable = allowsEdits ? editableMessages(transcript) : new Map();
  const toRegenerate = turnToRegenerate(conversation);
  const answerEnds = endsOfAnswers(transcript);
  const replaced = turnsBeingReplaced(conversation);
  return transcript.entries.flatMap((entry) => {
    const { turn } = entry;
    let row = rowOf(entry, transcript);
    if (editable.get(turn) === entry) {
      const editor = { kind: "editor", key: `editor-${turn}`, turn, files: entry.files };
      row = editDraft?.turn === turn ? editor : { ...row, turnToEdit: turn };
    }
    const rows = row ? [row] : [];
    if (answerEnds.get(turn) === entry) {
      const canRegenerate = turn === toRegenerate && editable.has(turn);
      rows.push(...rowsUnderAnswer(turn, showsRatings ? ratings.of(turn) : null, canRegenerate));
    }
    return replaced.has(turn) ? rows.map((each) => ({ ...each, isReplaced: true })) : rows;
  });
}

function rowOf(entry, transcript) {
  const { kind, key } = entry;
  if (kind === "message") {
    const { text, files, author, created_at: time } = entry;
    const delivery = entry.isUnsent ? "unanswered" : null;
    return { kind, key, from: senderOf(entry), author, text, files, time, delivery };
  }
  if (kind === "call" && !isRequestForPerson(entry)) {
    const holdsTheTurn = entry.isOwn && !entry.outcome && !entry.isSubmitted;
    return { kind: "step", key, name: entry.name, state: stateOf(entry, transcript.state.calls), holdsTheTurn };
  }
  if (kind === "output" && entry.files.length + entry.sources.length) {
    return { kind, key, files: entry.files, sources: entry.sources };
  }
  if (kind === "hands") return { kind, key, change: entry.change, author: entry.author };
  if (kind === "ending") {
    const reason = Object.hasOwn(ENDINGS, entry.code) ? ENDINGS[entry.code] : "failed";
    const left = leftBehindBy(entry.turn, transcript);
    const canRetry = reason === "failed" && entry === transcript.entries.at(-1) && !transcript.state.is_busy;
    const { turn, rejection } = entry;
    if (reason !== "taken_over" || left.length) return { kind, key, turn, reason, rejection, left, canRetry };
  }
  return null;
}

function senderOf({ role, author }) {
  return role === "user" ? "user" : author == null ? "agent" : "staff";
}

/** The last entry of each turn that has ended, and in which the agent said something. */
function endsOfAnswers({ entries, turns }) {
  const ends = new Map();
  for (const entry of entries) {
    const isAnswer = entry.kind === "message" && senderOf(entry) === "agent" && turns.get(entry.turn)?.hasEnded;
    if (isAnswer || ends.has(entry.turn)) ends.set(entry.turn, entry);
  }
  return ends;
}

/** The comment is a row of its own, so that what is typed in it outlasts a change of the thumbs. */
function rowsUnderAnswer(turn, rating, canRegenerate) {
  const rows = [];
  if (rating || canRegenerate)
    rows.push({ kind: "answerActions", key: `actions-${turn}`, turn, rating, canRegenerate });
  if (rating?.isCommenting) rows.push({ kind: "commentForm", key: `comment-${turn}`, turn });
  return rows;
}

function outboxRow({ key, text, files, edit, status, problem, hasLostFiles }, transcript) {
  const row = { kind: "message", key, from: "user", text, files: edit?.files ?? files.map(({ name }) => ({ name })) };
  if (status === "sending" || status === "accepted") return { ...row, delivery: "sending" };
  const names = row.files.map(({ name }) => name);
  const name = names.find((each) => String(problem?.body?.files).includes(each)) ?? names.join(", ");
  const why = problem && { kind: problem.kind ?? "unknown", values: { name } };
  // It would now take messages with it that the user was not warned of.
  const isOutdatedEdit = edit && edit.last < transcript.latestTurnSequence;
  return {
    ...row,
    delivery: status,
    problem: why,
    canEdit: true,
    canResend: !hasLostFiles && !isOutdatedEdit && !NEED_EDITING.includes(why?.kind),
  };
}

/** A speaker is named above the first of their messages in a row. */
function markSpeakers(rows) {
  let previous = null;
  for (const row of rows) {
    if (row.kind === "message")
      row.isFirst = row.from !== previous?.from || (row.author ?? "") !== (previous.author ?? "");
    previous = row.kind === "message" ? row : null;
  }
}
