// From a conversation to the rows of its log, as plain objects. row-elements.js draws them.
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
const NEED_EDITING = ["bad_file", "bad_message", "too_large"];

export function rowsOf(conversation) {
  const { transcript, outbox } = conversation;
  const rows = transcript.state ? storedRows(transcript) : [];
  if (transcript.state?.is_busy && transcript.draft.trim()) {
    rows.push({ kind: "message", key: "draft", from: "agent", text: transcript.draft, files: [], isDraft: true });
  } else if (transcript.state?.is_busy && !rows.some((row) => row.holdsTheTurn)) {
    rows.push({ kind: "working", key: "working" });
  }

  const stored = new Set(transcript.entries.map((entry) => entry.turn));
  for (const { id, text, files } of transcript.state?.queued ?? []) {
    if (!stored.has(id))
      rows.push({ kind: "message", key: `queued-${id}`, from: "user", text, files, delivery: "queued" });
  }
  for (const message of outbox.messages) {
    if (!seemsToHaveArrived(message, transcript.inputs)) rows.push(outboxRow(message));
  }
  markSpeakers(rows);
  return rows;
}

function storedRows(transcript) {
  const rows = [];
  for (const entry of transcript.entries) {
    const { kind, key } = entry;
    if (kind === "message") {
      const { text, files, author, created_at: time } = entry;
      const from = entry.role === "user" ? "user" : author == null ? "agent" : "staff";
      rows.push({ kind, key, from, author, text, files, time, delivery: entry.isUnsent ? "unanswered" : null });
    } else if (kind === "call" && !isRequestForPerson(entry)) {
      const holdsTheTurn = entry.isOwn && !entry.outcome && !entry.isSubmitted;
      rows.push({ kind: "step", key, name: entry.name, state: stateOf(entry, transcript.state.calls), holdsTheTurn });
    } else if (kind === "output" && entry.files.length + entry.sources.length) {
      rows.push({ kind, key, files: entry.files, sources: entry.sources });
    } else if (kind === "hands") {
      rows.push({ kind, key, change: entry.change, author: entry.author });
    } else if (kind === "ending") {
      const reason = Object.hasOwn(ENDINGS, entry.code) ? ENDINGS[entry.code] : "failed";
      const left = leftBehindBy(entry.turn, transcript);
      const canRetry = reason === "failed" && entry === transcript.entries.at(-1) && !transcript.state.is_busy;
      const { turn, rejection } = entry;
      if (reason !== "taken_over" || left.length) rows.push({ kind, key, turn, reason, rejection, left, canRetry });
    }
  }
  return rows;
}

function outboxRow({ key, text, files, status, problem, hasLostFiles }) {
  const row = { kind: "message", key, from: "user", text, files: files.map(({ name }) => ({ name })) };
  if (status === "sending" || status === "accepted") return { ...row, delivery: "sending" };
  const names = row.files.map(({ name }) => name);
  const name = names.find((each) => String(problem?.body?.files).includes(each)) ?? names.join(", ");
  const why = problem && { kind: problem.kind ?? "unknown", values: { name } };
  return {
    ...row,
    delivery: status,
    problem: why,
    canEdit: true,
    canResend: !hasLostFiles && !NEED_EDITING.includes(why?.kind),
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
