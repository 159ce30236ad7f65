// Over HTTP/1.1 a browser has six connections to a host, for all its tabs together. If streams took them all, Stop
// would wait behind them. So only a few tabs have a stream, and the others poll.

const SLOTS = 3;

let isTakenInThisPage = false;

/** Calls `read(true)` while holding a slot, or `read(false)` if there is none. Aborts `request` to give the slot up. */
export async function withStreamSlot(request, read) {
  if (document.hidden) return read(false);
  const giveUp = () => request.abort("gave way");
  const untilItEnds = { signal: request.signal };
  const stream = () => {
    document.addEventListener("visibilitychange", giveUp, untilItEnds);
    return read(true);
  };

  const release = await takeLock().catch(() => undefined);
  if (release) return stream().finally(release);

  // A page that is not served over HTTPS has no locks. But only one page at a time has the focus.
  if (release === null || isTakenInThisPage || !document.hasFocus()) return read(false);
  isTakenInThisPage = true;
  addEventListener("blur", giveUp, untilItEnds);
  return stream().finally(() => (isTakenInThisPage = false));
}

/** Gives a function that releases the lock, or null if all are held. Throws if this page can't have locks. */
async function takeLock() {
  for (let slot = 0; slot < SLOTS; slot++) {
    const release = await new Promise((resolve, reject) => {
      const hold = (lock) => (lock ? new Promise(resolve) : resolve(null));
      navigator.locks.request(`agentkit-stream-${slot}`, { ifAvailable: true }, hold).catch(reject);
    });
    if (release) return release;
  }
  return null;
}
