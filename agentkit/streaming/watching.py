"""Events as an iterator, sync or async. Leaving one early changes nothing about what it watches."""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import aclosing, closing, suppress
from typing import Any, Protocol

from asgiref.sync import sync_to_async

from agentkit.models import Turn
from agentkit.sql import database
from agentkit.streaming.events import Cursor, Event, TurnReader
from agentkit.streaming.feed import Watched
from agentkit.streaming.hub import POLL, hub


class Reader(Protocol):
    @property
    def watched(self) -> Watched: ...

    @property
    def is_finished(self) -> bool: ...

    def read(self, state: Any) -> list[Event]: ...


def watch(turn: Turn, *, after: str | None = None) -> Iterator[Event]:
    """A turn's events, from its start or from `after` an event's id, until it ends."""
    with closing(batches(TurnReader(turn.pk, Cursor.parse(after)))) as stream:
        for batch in stream:
            yield from batch


async def awatch(turn: Turn, *, after: str | None = None) -> AsyncIterator[Event]:
    """As `watch`, for async callers."""
    is_shared = await sync_to_async(database.is_shared)()
    async with aclosing(abatches(TurnReader(turn.pk, Cursor.parse(after)), is_shared=is_shared)) as stream:
        async for batch in stream:
            for event in batch:
                yield event


def batches(reader: Reader, patience: float | None = None) -> Generator[list[Event], None, None]:
    """Each batch brings the watcher up to date. An empty one comes after `patience` seconds of silence."""
    while not reader.is_finished:
        watched = reader.watched
        with closing(states(watched, patience)) as stream:
            for current in stream:
                yield reader.read(current) if current else []
                if reader.is_finished or reader.watched != watched:
                    break


async def abatches(
    reader: Reader, patience: float | None = None, *, is_shared: bool
) -> AsyncGenerator[list[Event], None]:
    while not reader.is_finished:
        watched = reader.watched
        async with aclosing(astates(watched, patience, is_shared=is_shared)) as stream:
            async for current in stream:
                yield reader.read(current) if current else []
                if reader.is_finished or reader.watched != watched:
                    break


def states(watched: Watched, patience: float | None) -> Generator[Any, None, None]:
    while not database.is_shared():  # the hub's thread would not see these rows
        yield watched.load()
        time.sleep(POLL)
    changed = threading.Event()
    with hub.watching(watched, changed.set) as latest:
        while True:
            has_changed = changed.wait(patience)
            if has_changed:
                changed.clear()
            yield latest() if has_changed else None


async def astates(watched: Watched, patience: float | None, *, is_shared: bool) -> AsyncGenerator[Any, None]:
    while not is_shared:
        yield await sync_to_async(watched.load)()
        await asyncio.sleep(POLL)
    woken = asyncio.Event()
    loop = asyncio.get_running_loop()
    has_changed = False

    def note_change() -> None:
        nonlocal has_changed
        has_changed = True
        woken.set()

    def on_change() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(note_change)

    with hub.watching(watched, on_change) as latest:
        while True:
            # Much cheaper than a timeout, which matters with a thousand idle streams.
            timer = loop.call_later(patience, woken.set) if patience else None
            await woken.wait()
            woken.clear()
            if timer:
                timer.cancel()
            current = latest() if has_changed else None
            has_changed = False
            yield current
