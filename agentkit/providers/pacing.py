"""How often a streamed reply is read.

A model sends a word every few milliseconds, and waking a thread for each costs far more than reading it. So a process
that reads many streams lets each one gather for a moment. One that reads only a few takes every word as it comes.
"""

import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

import httpx

MOST_UNPACED_STREAMS = 4
PAUSE_PER_STREAM = 0.0012
LONGEST_PAUSE = 0.11

_NOTHING_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_being_read: set["Pace"] = set()


class Pace:
    """For one stream. It is entered while that is being read."""

    def __init__(self) -> None:
        self._resumed_at = float("-inf")
        self._until_stopped = threading.Lock()  # a timed wait on a bare lock is much cheaper than on an Event
        self._until_stopped.acquire()
        self._is_stopped = False

    def __enter__(self) -> Self:
        _being_read.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        _being_read.discard(self)

    def pause(self) -> None:
        """Between two reads. The time spent on the last one counts, so a busy process adds less."""
        period = min((len(_being_read) - MOST_UNPACED_STREAMS) * PAUSE_PER_STREAM, LONGEST_PAUSE)
        now = time.monotonic()
        left = self._resumed_at + period - now
        self._resumed_at = now + max(left, 0)
        if left > 0 and not self._is_stopped:
            self._until_stopped.acquire(timeout=left)

    def stop(self) -> None:
        """End a pause now, from another thread, and make no more. Two threads must not call this at once."""
        if not self._is_stopped:
            self._is_stopped = True
            self._until_stopped.release()


@contextmanager
def calling_when_drained(response: httpx.Response, callback: Callable[[], None]) -> Iterator[None]:
    """Meanwhile, call this whenever all that has arrived of a body has been handed on, before waiting for more.

    httpx gives a body piece by piece and doesn't say which is the last for now, so its connection's `read` is wrapped.
    What the callback raises therefore comes out of the body's iterator.
    """
    stream = response.extensions.get("network_stream")
    if stream is None:  # a project's tests have mocked httpx
        yield
        return
    read = stream.read
    is_tls = stream.get_extra_info("ssl_object") is not None
    may_have_more = True

    def read_or_call(max_bytes: int, timeout: float | None = None) -> bytes:
        nonlocal may_have_more
        received = _without_waiting(read, max_bytes) if may_have_more else None
        if received is None:
            callback()
            received = bytes(read(max_bytes, timeout))
        may_have_more = is_tls or len(received) == max_bytes  # TLS gives one record, and a bare socket all it has
        return received

    stream.read = read_or_call
    try:
        yield
    finally:
        del stream.read


def _without_waiting(read: Callable[[int, float], bytes], max_bytes: int) -> bytes | None:
    """Only trying can tell. Under TLS a readable socket may hold half a record, and an empty one hide whole ones."""
    try:
        return read(max_bytes, 0)
    except Exception as error:
        if isinstance(error.__cause__, _NOTHING_YET):
            error.__cause__.__traceback__ = None  # on Python 3.13 it is in a cycle, which holds the whole turn
            return None
        raise
