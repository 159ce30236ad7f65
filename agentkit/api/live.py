"""Responses that stay open. Under ASGI they hold neither a thread nor a database connection while they wait."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing, suppress
from typing import Any
from weakref import WeakSet

from asgiref.sync import SyncToAsync, sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.db import connections
from django.http import StreamingHttpResponse
from django.utils.translation import gettext

from agentkit.conf import settings
from agentkit.exceptions import LimitExceeded
from agentkit.models import db
from agentkit.streaming import watching
from agentkit.streaming.encoders.base import Encoder
from agentkit.streaming.events import Cursor

# A WSGI server learns that a client has gone only by writing to it. Under ASGI this just keeps proxies patient.
WSGI_KEEPALIVE = 2
ASGI_KEEPALIVE = 25
_KEEPALIVE = ":\n\n"

_lock = threading.Lock()


def is_asgi(request: Any) -> bool:
    return isinstance(getattr(request, "_request", request), ASGIRequest)


class Place:
    """One of a user's MAX_OPEN_STREAMS. It is given up on leaving its block, or at the latest when it is forgotten."""

    _taken: "WeakSet[Place]" = WeakSet()

    def __init__(self, user: Any) -> None:
        self._user_id = user.pk
        with _lock:
            if sum(place._user_id == user.pk for place in self._taken) >= settings.MAX_OPEN_STREAMS:
                message = gettext("You already have {limit} streams or long polls open (MAX_OPEN_STREAMS).")
                raise LimitExceeded(message.format(limit=settings.MAX_OPEN_STREAMS), code="too_many_streams")
            self._taken.add(self)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        with _lock:
            self._taken.discard(self)


class _EventStream(StreamingHttpResponse):
    place: Place

    def close(self) -> None:
        with self.place:  # its content may never have been started
            super().close()


def event_stream(request: Any, turn_id: str, encoder: Encoder, cursor: Cursor | None = None) -> StreamingHttpResponse:
    place = Place(request.user)
    content = (_astream if is_asgi(request) else _stream)(place, turn_id, encoder, cursor or Cursor())
    headers = {
        "Cache-Control": "no-cache, no-transform",
        "Content-Encoding": "identity",  # or GZipMiddleware would hold the events back
        "X-Accel-Buffering": "no",  # and so would nginx
        **encoder.headers,
    }
    response = _EventStream(content, content_type="text/event-stream", headers=headers)
    response.place = place
    return response


def _stream(place: Place, turn_id: str, encoder: Encoder, cursor: Cursor) -> Iterator[str]:
    _release_connections()
    with place, closing(watching.batches(turn_id, cursor, WSGI_KEEPALIVE)) as batches:
        yield encoder.opening()
        for batch in batches:
            yield encoder.encode(batch) or _KEEPALIVE
            if encoder.is_finished:
                return


async def _astream(place: Place, turn_id: str, encoder: Encoder, cursor: Cursor) -> AsyncIterator[str]:
    with place:
        is_shared = await _release_thread()
        async with aclosing(watching.abatches(turn_id, cursor, ASGI_KEEPALIVE, is_shared=is_shared)) as batches:
            yield encoder.opening()
            async for batch in batches:
                yield encoder.encode(batch) or _KEEPALIVE
                if encoder.is_finished:
                    return


async def until_settled(place: Place, turn_id: str, seconds: float) -> None:
    with place, suppress(TimeoutError):
        is_shared = await _release_thread()
        async with asyncio.timeout(seconds), aclosing(watching.astates(turn_id, None, is_shared=is_shared)) as states:
            async for state in states:
                if state and state.is_settled:
                    return


def _release_connections() -> bool:
    if is_shared := db.is_shared():
        connections.close_all()
    return is_shared


async def _release_thread() -> bool:
    is_shared = await sync_to_async(_release_connections)()
    # Django keeps a thread for each ASGI request's sync code until the response ends. asgiref starts
    # another if one is needed again.
    context = SyncToAsync.thread_sensitive_context.get(None)
    is_ours = context is not None and getattr(context, "_executor", None) is None
    if is_shared and context and is_ours and (executor := SyncToAsync.context_to_thread_executor.pop(context, None)):
        executor.shutdown(wait=False)
    return is_shared
