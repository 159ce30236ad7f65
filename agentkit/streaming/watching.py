"""A turn's events as an iterator, sync or async. Leaving one early changes nothing about the turn."""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from contextlib import aclosing, closing, suppress

from asgiref.sync import sync_to_async

from agentkit.models import Turn, db
from agentkit.streaming import state
from agentkit.streaming.events import Cursor, Event
from agentkit.streaming.hub import POLL, hub
from agentkit.streaming.state import TurnState


def watch(turn: Turn, *, after: str | None = None) -> Iterator[Event]:
    """A turn's events, from its start or from `after` an event's id, until it ends."""
    with closing(batches(turn.pk, Cursor.parse(after))) as stream:
        for batch in stream:
            yield from batch


async def awatch(turn: Turn, *, after: str | None = None) -> AsyncIterator[Event]:
    """As `watch`, for async callers."""
    is_shared = await sync_to_async(db.is_shared)()
    async with aclosing(abatches(turn.pk, Cursor.parse(after), is_shared=is_shared)) as stream:
        async for batch in stream:
            for event in batch:
                yield event


def batches(turn_id: str, cursor: Cursor, patience: float | None = None) -> Generator[list[Event], None, None]:
    """Each batch brings the watcher up to date. An empty one comes after `patience` seconds of silence."""
    with closing(states(turn_id, patience)) as stream:
        for current in stream:
            yield list(cursor.advance(current)) if current else []
            if current and cursor.is_at_end(current.turn):
                return


async def abatches(
    turn_id: str, cursor: Cursor, patience: float | None = None, *, is_shared: bool
) -> AsyncGenerator[list[Event], None]:
    async with aclosing(astates(turn_id, patience, is_shared=is_shared)) as stream:
        async for current in stream:
            yield list(cursor.advance(current)) if current else []
            if current and cursor.is_at_end(current.turn):
                return


def states(turn_id: str, patience: float | None) -> Generator[TurnState | None, None, None]:
    while not db.is_shared():  # the hub's thread would not see these rows
        yield state.load(turn_id)
        time.sleep(POLL)
    changed = threading.Event()
    with hub.watching(turn_id, changed.set) as latest:
        while True:
            has_changed = changed.wait(patience)
            if has_changed:
                changed.clear()
            yield latest() if has_changed else None


async def astates(turn_id: str, patience: float | None, *, is_shared: bool) -> AsyncGenerator[TurnState | None, None]:
    while not is_shared:
        yield await sync_to_async(state.load)(turn_id)
        await asyncio.sleep(POLL)
    woken, loop, has_changed = asyncio.Event(), asyncio.get_running_loop(), False

    def note_change() -> None:
        nonlocal has_changed
        has_changed = True
        woken.set()

    def on_change() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(note_change)

    with hub.watching(turn_id, on_change) as latest:
        while True:
            # Much cheaper than a timeout, which matters with a thousand idle streams.
            timer = loop.call_later(patience, woken.set) if patience else None
            await woken.wait()
            woken.clear()
            if timer:
                timer.cancel()
            current, has_changed = latest() if has_changed else None, False
            yield current
