// Waiting before a request is made again.

const LONGEST_BACKOFF = 10_000;

/** Spread out, so that a server that has just restarted is not asked by every page at once. */
export function backoff(failures) {
  return Math.min(500 * 2 ** (failures - 1), LONGEST_BACKOFF) * (0.75 + Math.random() / 2);
}

/** How long to wait before reading again. Someone who is signed out has to leave the page to change that. */
export function delayAfter(problem, failures) {
  return problem.kind === "signed_out" ? Infinity : backoff(failures);
}

/** Ends early if the signal is aborted, the network comes back, or the user returns to the page. */
export function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve();
    const listening = new AbortController();
    const timer = Number.isFinite(milliseconds) ? setTimeout(end, milliseconds) : undefined;
    function end() {
      clearTimeout(timer);
      listening.abort();
      resolve();
    }
    const options = { signal: listening.signal };
    signal.addEventListener("abort", end, options);
    addEventListener("online", end, options);
    addEventListener("focus", end, options);
    document.addEventListener("visibilitychange", () => document.hidden || end(), options);
  });
}
