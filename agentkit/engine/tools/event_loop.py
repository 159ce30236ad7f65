"""The one event loop on which a process runs its tools' coroutines, so that a module-level client can outlive a call.

asgiref does the crossing. It takes the language and other context along, and sends `sync_to_async`, and so Django's
async ORM, back to the thread that is waiting: the tool's own, with its tenant's connection.
"""

import asyncio
import logging
import os
import threading
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from typing import Any, TypeVar

from asgiref.sync import SyncToAsync, async_to_sync

from agentkit.engine.tools.threads import Abandoned

T = TypeVar("T")
logger = logging.getLogger(__name__)


class _SharedLoop:
    """Stands for the loop, and starts it when it is first used: in a forked process, afresh."""

    def __init__(self) -> None:
        self._loops: list[asyncio.AbstractEventLoop] = []  # a parent's is kept, since closing it would harm the parent
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._is_started = False

    def __getattr__(self, name: str) -> Any:
        with self._lock:
            if not self._is_started:
                self._loops.append(_start())
                self._is_started = True
        return getattr(self._loops[-1], name)


def _start() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    is_running = threading.Event()
    loop.call_soon(is_running.set)
    # In an empty context, or it would keep that of the first turn.
    threading.Thread(target=Context().run, args=(_serve, loop), name="async-tools", daemon=True).start()
    is_running.wait()
    return loop


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    asyncio.set_event_loop(loop)
    while True:
        try:
            loop.run_forever()
        except (SystemExit, KeyboardInterrupt) as error:  # asyncio lets these out of any task
            logger.warning("A tool's task raised %r. The event loop goes on for the other tools.", error)


_shared = _SharedLoop()


@contextmanager
def shared() -> Iterator[None]:
    """Meanwhile `async_to_sync` on this thread uses the shared loop, as under ASGI it uses the server's."""
    state = vars(SyncToAsync.threadlocal)
    outer = dict(state)
    # With no `task_context`, since a caller's task on another loop can't safely cancel one on this.
    state.update(main_event_loop=_shared, main_event_loop_pid=os.getpid(), task_context=None)
    try:
        yield
    finally:
        state.clear()
        state.update(outer)


def complete(awaitable: Awaitable[T], seconds: float | None) -> T:
    """Wait here for its result. It is cancelled after `seconds`, or if a worker's time limit interrupts the wait."""
    running: list[asyncio.Task[Any]] = []

    async def run() -> T:
        task = asyncio.current_task()
        assert task
        running.append(task)
        try:
            async with asyncio.timeout(seconds) as limit:
                return await awaitable
        except TimeoutError:
            if limit.expired():
                raise Abandoned from None
            raise
        except asyncio.CancelledError as error:  # which is no Exception, and would pass for the worker's death
            raise RuntimeError("The tool, or something that it awaited, was cancelled.") from error
        finally:
            running.remove(task)

    try:
        with shared():
            # In a copy, so that what a tool sets in its context doesn't reach the next.
            return copy_context().run(async_to_sync(run))
    finally:
        for task in list(running):
            task.get_loop().call_soon_threadsafe(task.cancel)
