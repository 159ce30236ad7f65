// What went wrong, as one of the few kinds that the chat has words for. The server's own words are for programmers.

export class Problem extends Error {
  /** `kind` is a key of the words' `problems`, and `values` fill in its text. `body` is the server's reply. */
  constructor(kind, values = {}, body = {}) {
    super(kind);
    this.kind = kind;
    this.values = values;
    this.body = body;
  }

  /** The request may or may not have arrived, and the same one may succeed later. */
  get isPassing() {
    return this.kind === "offline" || this.kind === "unreachable";
  }
}

export function noConnection() {
  return new Problem(navigator.onLine ? "unreachable" : "offline");
}

export async function problemOf(response) {
  const body = (await response.json().catch(() => null)) ?? {};
  return new Problem(kindOf(response, body), {}, body);
}

function kindOf({ status, type }, body) {
  // The routes never redirect, so that is the project's middleware, sending the user to sign in.
  if (type === "opaqueredirect" || status === 401 || body.code === "not_authenticated") return "signed_out";
  switch (status) {
    case 400:
      if (body.agent || body.subject) return "forbidden";
      if (body.files) return "bad_file";
      if (body.result) return "bad_answer";
      return body.input ? "bad_message" : "unknown";
    case 403:
      return String(body.detail).startsWith("CSRF") ? "old_page" : "forbidden";
    case 404:
      return body.code === "not_found" ? "gone" : "unreachable"; // a proxy's, as during a deploy
    case 409:
      return ["withdrawn", "taken_over"].includes(body.code) ? body.code : "too_late";
    case 413:
      return "too_large";
    case 429:
      if (body.code === "queue_full") return "queue_full";
      return ["spending_cap", "unpriced_model"].includes(body.code) ? "unavailable" : "too_fast";
    default:
      return status >= 500 || status === 408 ? "unreachable" : "unknown";
  }
}
