"""Giving up on a tool. Its thread can be abandoned and its connections recalled, but it can never be killed."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import Generic, TypeVar

from django.db import connections
from django.utils import translation

from agentkit.engine import turn_context
from agentkit.sql import pools
from agentkit.sql.leases import Lease

T = TypeVar("T")


class Abandoned(Exception):
    pass


class ToolThread(Generic[T]):
    """The function is given `in_time`. Once that has said yes, the thread can no longer be abandoned."""

    def __init__(self, function: Callable[[Callable[[], bool]], T], lease: Lease, timeout: float | None) -> None:
        self._future: Future[T] = Future()
        self._lease = lease
        self._language = translation.get_language()  # which a new thread doesn't inherit
        self._decided = threading.Lock()  # taken by whichever comes first: the tool's end, or its timeout
        self.deadline = math.inf if timeout is None else time.monotonic() + timeout
        # A daemon, so that a tool that hangs doesn't keep its worker from exiting.
        arguments = (self._run, function)
        threading.Thread(target=copy_context().run, args=arguments, name="agentkit-tool", daemon=True).start()

    def _run(self, function: Callable[[Callable[[], bool]], T]) -> None:
        try:
            try:
                with translation.override(self._language), turn_context.for_tool_thread():
                    value = function(lambda: self._decided.acquire(blocking=False))
            finally:
                connections.close_all()
        except BaseException as error:
            self._future.set_exception(error)
        else:
            self._future.set_result(value)

    def result(self) -> T:
        pools.release()
        try:
            wait([self._future], None if self.deadline == math.inf else max(self.deadline - time.monotonic(), 0))
        finally:
            is_abandoned = self.abandon()
        if is_abandoned:
            raise Abandoned
        return self._future.result()

    def abandon(self) -> bool:
        """False if the tool has finished first."""
        if self._future.done() or not self._decided.acquire(blocking=False):
            return False
        self._lease.recall()
        return True
