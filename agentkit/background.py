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
        self._is_running = False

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
            if not self._is_running:
                name = f"agentkit-{type(self).__name__.lower()}"
                threading.Thread(target=self._run, name=name, daemon=True).start()
                self._is_running = True

    def discard(self, member: T) -> None:
        with self._lock:
            self._members.discard(member)

    def hurry(self) -> None:
        self._hurry.set()

    def _run(self) -> None:
        while True:
            self._hurry.wait(self.interval())
            self._hurry.clear()
            with self._lock:
                members = list(self._members)
            try:
                if members:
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
                    self._is_running = False
                    return
