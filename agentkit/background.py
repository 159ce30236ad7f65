"""A thread that serves many members at once, and lives only while it has any."""

import logging
import os
import threading
from typing import Generic, TypeVar

from django.db import connections

T = TypeVar("T")
logger = logging.getLogger(__name__)


class Background(Generic[T]):
    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._hurry = threading.Event()
        self._members: set[T] = set()
        self._thread: threading.Thread | None = None
        self._is_finishing = False

    def interval(self) -> float:
        raise NotImplementedError

    def tick(self, members: list[T]) -> None:
        raise NotImplementedError

    def rest(self) -> None:
        """Let go of what the thread holds: before it exits, and after a failure."""
        connections.close_all()

    def add(self, member: T) -> None:
        with self._lock:
            self._members.add(member)
            if self._thread is None:
                thread = threading.Thread(target=self._run, name=f"agentkit-{type(self).__name__.lower()}", daemon=True)
                thread.start()
                self._thread = thread

    def discard(self, member: T) -> None:
        with self._lock:
            self._members.discard(member)

    def members(self) -> list[T]:
        with self._lock:
            return list(self._members)

    def hurry(self) -> None:
        self._hurry.set()

    def finish(self) -> None:
        """As the process ends: give the thread a moment to be done with its members."""
        self._is_finishing = True
        self.hurry()
        if thread := self._thread:
            thread.join(2)

    def _run(self) -> None:
        while True:
            self._hurry.wait(0 if self._is_finishing else self.interval())
            self._hurry.clear()
            try:
                if members := self.members():
                    self.tick(members)
                    continue
            except Exception as error:
                logger.warning("%s failed, and will try again: %r", type(self).__name__, error)
            try:
                self.rest()
            except Exception:
                logger.exception("%s could not close its connection", type(self).__name__)
            with self._lock:
                if not self._members:
                    self._thread = None
                    return
