"""Reading what a tool returned. No more of it is fetched or copied than can be stored."""

import codecs
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable, Iterator, Mapping, MappingView
from contextlib import closing
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

from asgiref.sync import sync_to_async
from django.db.models import QuerySet

from agentkit.definitions import waits
from agentkit.definitions.tool_output import ToolOutput
from agentkit.definitions.type_names import name_of
from agentkit.definitions.waits import Wait
from agentkit.engine.tools import event_loop
from agentkit.models.engine_keys import WaitTerms
from agentkit.text import as_text, clean, jsonable

# Kept under MariaDB's default packet size, even at four bytes a character and escaped.
LONGEST_RESULT = 1_000_000
FIRST_PAGE = 200


def read(value: object, seconds: float | None = None) -> Any:
    """JSON data or, past the limit, the start of its text. It runs the project's code, if the value is lazy.

    An async generator is cancelled after `seconds`.
    """
    data = jsonable(_Start(seconds).of(value))
    text = as_text(data)
    return data if len(text) <= LONGEST_RESULT else f"{text[:LONGEST_RESULT]} [cut]"


def read_wait(wait: Wait, *, is_terminal: bool) -> dict[str, Any]:
    """As data, with its lazy text in the turn's language."""
    terms = WaitTerms(
        prompt=clean(str(wait.prompt)),
        schema=None if wait.expects is None else waits.schema_of(wait.expects),
        type_name=name_of(wait.expects),
        on_timeout=read(wait.on_timeout),
        is_terminal=is_terminal or None,
    )
    return {"seconds": wait.seconds, "by": wait.by, "terms": terms.stored()}


def _least_length(text: str) -> int:
    return len(text) if text.isascii() else len(text) // 2  # `clean` may join surrogates in pairs


class _Start:
    """Copies a value until the room is used up. It never counts too much, so what it cuts would not have fitted."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self.room = LONGEST_RESULT

    def of(self, value: Any) -> Any:
        if isinstance(value, str) and not isinstance(value, Enum):
            start = value[: 2 * max(self.room, 0) + 2]
            self.room -= _least_length(start)
            return start
        if isinstance(value, bytes | bytearray):
            most = 8 * max(self.room, 0) + 8  # at four bytes a character, as many as are kept of a text
            return self.of(codecs.getincrementaldecoder("utf-8")().decode(value[:most], final=len(value) <= most))
        if value is None or type(value) in (bool, int, float):
            self.room -= len(repr(value))
            return value
        if isinstance(value, Wait | ToolOutput):
            raise ValueError(f"it holds a {type(value).__name__}, which must be returned by itself")
        if isinstance(value, QuerySet):
            return self._rows(value)
        if isinstance(value, Mapping):
            return self._entries(value.items())
        if is_dataclass(value) and not isinstance(value, type) and not hasattr(value, "__pydantic_serializer__"):
            return self._entries((field.name, getattr(value, field.name)) for field in fields(value))
        if isinstance(value, Generator):
            with closing(value):  # so that its cleanup runs now, in the turn's context
                return self._items(value)
        if isinstance(value, AsyncIterator):
            return event_loop.complete(self._async_items(value), self._seconds)
        if isinstance(value, list | tuple | set | frozenset | deque | range | MappingView | Iterator):
            return self._items(value)  # type: ignore[arg-type]
        return self.of(jsonable(value))

    def _items(self, items: Iterable[Any]) -> list[Any]:
        kept = []
        for item in items:
            self.room -= 1
            kept.append(self.of(item))
            if self.room < 0:
                break
        return kept

    async def _async_items(self, items: AsyncIterator[Any]) -> list[Any]:
        """All in one task, since a generator may hold a timeout or a connection from one item to the next."""
        kept = []
        try:
            async for item in items:
                self.room -= 1
                # Anything else may hold a queryset, which only the tool's own thread can read.
                is_plain = item is None or type(item) in (str, bool, int, float)
                kept.append(self.of(item) if is_plain else await sync_to_async(self.of)(item))
                if self.room < 0:
                    break
        finally:
            if isinstance(items, AsyncGenerator):
                await items.aclose()
        return kept

    def _entries(self, entries: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
        kept = {}
        for key, item in entries:
            self.room -= 4
            if type(key) is str:
                key = key[: 2 * LONGEST_RESULT]  # cut any shorter, it might equal an earlier one
                self.room -= _least_length(key)
            kept[key] = self.of(item)
            if self.room < 0:
                break
        return kept

    def _rows(self, rows: QuerySet[Any, Any]) -> list[Any]:
        """Ever longer slices, each from the start, so that the answer comes from one query.

        A server-side cursor would need a transaction behind a pooler, and MariaDB's driver would still fetch it all.
        """
        room = self.room
        count = FIRST_PAGE
        while True:
            kept = self._items(rows[:count])
            if len(kept) < count or self.room < 0:
                return kept
            share_used = (room - self.room) / room
            self.room = room
            count = int(count * min(1.25 / share_used, 16))
