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

from agentkit.api import requests
from agentkit.conf import settings
from agentkit.exceptions import InvalidInput, LimitExceeded
from agentkit.models import Conversation
from agentkit.sql import database
from agentkit.streaming import watching
from agentkit.streaming.conversation_events import ConversationReader
from agentkit.streaming.encoders.base import Encoder
from agentkit.streaming.events import Cursor, TurnReader
from agentkit.streaming.state import WatchedTurn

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
    return _respond(request, TurnReader(turn_id, cursor or Cursor()), encoder)


def conversation_stream(
    request: Any, conversation: Conversation, encoder: Encoder | None = None
) -> StreamingHttpResponse:
    """The request's query says from where, and for how long."""
    query = requests.ConversationEventsQuery(data=request.GET)
    if not query.is_valid():
        field, problems = next(iter(query.errors.items()))
        raise InvalidInput(str(problems[0]), field=field)
    options = dict(query.validated_data)
    in_query = options.pop("last_event_id", None)
    reader = ConversationReader(conversation, after=request.headers.get("Last-Event-ID") or in_query, **options)
    return _respond(request, reader, encoder or Encoder())


def _respond(request: Any, reader: watching.Reader, encoder: Encoder) -> StreamingHttpResponse:
    place = Place(request.user)
    content = (_astream if is_asgi(request) else _stream)(place, reader, encoder)
    headers = {
        "Cache-Control": "no-cache, no-transform",
        "Content-Encoding": "identity",  # or GZipMiddleware would hold the events back
        "X-Accel-Buffering": "no",  # and so would nginx
        **encoder.headers,
    }
    response = _EventStream(content, content_type="text/event-stream", headers=headers)
    response.place = place
    return response


def _stream(place: Place, reader: watching.Reader, encoder: Encoder) -> Iterator[str]:
    _release_connections()
    with place, closing(watching.batches(reader, WSGI_KEEPALIVE)) as batches:
        yield encoder.opening()
        for batch in batches:
            yield encoder.encode(batch) or _KEEPALIVE
            if encoder.is_finished:
                return


async def _astream(place: Place, reader: watching.Reader, encoder: Encoder) -> AsyncIterator[str]:
    with place:
        is_shared = await _release_thread()
        async with aclosing(watching.abatches(reader, ASGI_KEEPALIVE, is_shared=is_shared)) as batches:
            yield encoder.opening()
            async for batch in batches:
                yield encoder.encode(batch) or _KEEPALIVE
                if encoder.is_finished:
                    return


async def until_settled(place: Place, turn_id: str, seconds: float) -> None:
    with place, suppress(TimeoutError):
        is_shared = await _release_thread()
        states = watching.astates(WatchedTurn(turn_id), None, is_shared=is_shared)
        async with asyncio.timeout(seconds), aclosing(states):
            async for state in states:
                if state and state.is_settled:
                    return


def _release_connections() -> bool:
    if is_shared := database.is_shared():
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
