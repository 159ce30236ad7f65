"""How often a streamed reply is read.

A model sends a word every few milliseconds, and waking a thread for each costs far more than reading it. So a process
that reads many streams lets each one gather for a moment. One that reads only a few takes every word as it comes.
"""

import threading
import time
from typing import Self

STREAMS_READ_AT_ONCE = 4  # up to this many, there is no pause
PAUSE_A_STREAM = 0.001
LONGEST_PAUSE = 0.1

_being_read: set["Pace"] = set()


class Pace:
    """For one stream. It is entered while that is being read."""

    def __init__(self) -> None:
        self._resumed_at = 0.0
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
        period = min((len(_being_read) - STREAMS_READ_AT_ONCE) * PAUSE_A_STREAM, LONGEST_PAUSE)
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
