// Requests to the server. Every failure is thrown as a Problem.
import { noConnection, problemOf } from "./problems.js";

const REQUEST_TIMEOUT = 20_000;
const UPLOAD_TIMEOUT = 600_000;
const LONGEST_SILENCE = 60_000; // the server writes to an idle stream every 25 seconds at most

export class Api {
  #config;

  constructor(config) {
    this.#config = config;
  }

  url(path, query = {}) {
    const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null)).toString();
    return this.#config.api + path + (given && `?${given}`);
  }

  get(path, query) {
    return this.#json(this.url(path, query), { signal: AbortSignal.timeout(REQUEST_TIMEOUT) });
  }

  post(path, body = {}, idempotencyKey = null) {
    const isUpload = body instanceof FormData;
    const headers = { [this.#config.csrf.header]: this.#csrfToken() };
    if (!isUpload) headers["Content-Type"] = "application/json";
    if (idempotencyKey) headers["Idempotency-Key"] = idempotencyKey;
    const signal = AbortSignal.timeout(isUpload ? UPLOAD_TIMEOUT : REQUEST_TIMEOUT);
    return this.#json(this.url(path), {
      method: "POST",
      headers,
      signal,
      body: isUpload ? body : JSON.stringify(body),
    });
  }

  /** One page of the user's conversations in this chat, newest first. */
  async conversations({ limit, cursor } = {}) {
    const { agent, subject } = this.#config;
    const { results, next } = await this.get("conversations/", { agent, subject, limit, cursor });
    // Only the cursor, since behind a proxy the link's scheme and host may be wrong.
    return { results, cursor: next && new URL(next).searchParams.get("cursor") };
  }

  start(title, idempotencyKey) {
    const { agent, subject } = this.#config;
    return this.post("conversations/", { agent, subject, title }, idempotencyKey);
  }

  /** Yields a conversation's events. EventSource would hide why a request failed, and whether a stream has died. */
  async *events(conversationId, query, request = new AbortController()) {
    let watchdog = setTimeout(() => request.abort(), LONGEST_SILENCE);
    try {
      const url = this.url(`conversations/${conversationId}/events/`, query);
      const response = await this.#fetch(url, { signal: request.signal });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      let unfinished = "";
      for (;;) {
        const { value, done } = await reader.read().catch(failToConnect);
        if (done) return;
        clearTimeout(watchdog);
        watchdog = setTimeout(() => request.abort(), LONGEST_SILENCE);
        const blocks = (unfinished + value).split("\n\n");
        unfinished = blocks.pop();
        yield* blocks.map(parseEvent).filter(Boolean);
      }
    } finally {
      clearTimeout(watchdog);
      request.abort();
    }
  }

  async #json(url, options) {
    const response = await this.#fetch(url, options);
    return response.json().catch(failToConnect);
  }

  async #fetch(url, options) {
    // With a cache, a browser makes one tab's request wait until another's for the same address has ended.
    const response = await fetch(url, { cache: "no-store", redirect: "manual", ...options }).catch(failToConnect);
    if (!response.ok) throw await problemOf(response);
    return response;
  }

  /** The cookie's if scripts may read it, since signing in again in another tab outdates the page's. */
  #csrfToken() {
    const { cookie, token } = this.#config.csrf;
    const found = cookie && document.cookie.split("; ").find((each) => each.startsWith(`${cookie}=`));
    return found ? found.slice(cookie.length + 1) : token;
  }
}

function failToConnect() {
  throw noConnection();
}

function parseEvent(block) {
  const field = (name) => block.match(new RegExp(`^${name}: (.*)$`, "m"))?.[1];
  const data = field("data");
  return data && { id: field("id"), type: field("event"), data: JSON.parse(data) };
}
