"""Responses that stay open. Under ASGI they hold neither a thread nor a database connection while they wait."""

import asyncio
import threading
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing, contextmanager, suppress
from typing import Any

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

_open: Counter[Any] = Counter()
_open_lock = threading.Lock()


def is_asgi(request: Any) -> bool:
    return isinstance(getattr(request, "_request", request), ASGIRequest)


def check_room(user: Any) -> None:
    if _open[user.pk] >= settings.MAX_OPEN_STREAMS:
        message = gettext("You already have {limit} streams or long polls open (MAX_OPEN_STREAMS).").format(
            limit=settings.MAX_OPEN_STREAMS
        )
        raise LimitExceeded(message, code="too_many_streams")


@contextmanager
def counted(user: Any) -> Iterator[None]:
    with _open_lock:
        _open[user.pk] += 1
    try:
        yield
    finally:
        with _open_lock:
            _open[user.pk] -= 1
            if not _open[user.pk]:
                del _open[user.pk]


def event_stream(request: Any, turn_id: str, encoder: Encoder, cursor: Cursor | None = None) -> StreamingHttpResponse:
    check_room(request.user)
    content = (_astream if is_asgi(request) else _stream)(request.user, turn_id, encoder, cursor or Cursor())
    headers = {
        "Cache-Control": "no-cache, no-transform",
        "Content-Encoding": "identity",  # or GZipMiddleware would hold the events back
        "X-Accel-Buffering": "no",  # and so would nginx
        **encoder.headers,
    }
    return StreamingHttpResponse(content, content_type="text/event-stream", headers=headers)


def _stream(user: Any, turn_id: str, encoder: Encoder, cursor: Cursor) -> Iterator[str]:
    _release_connections()
    with counted(user), closing(watching.batches(turn_id, cursor, WSGI_KEEPALIVE)) as batches:
        yield encoder.opening()
        for batch in batches:
            yield encoder.encode(batch) or _KEEPALIVE
            if encoder.is_finished:
                return


async def _astream(user: Any, turn_id: str, encoder: Encoder, cursor: Cursor) -> AsyncIterator[str]:
    with counted(user):
        is_shared = await _release_thread()
        async with aclosing(watching.abatches(turn_id, cursor, ASGI_KEEPALIVE, is_shared=is_shared)) as batches:
            yield encoder.opening()
            async for batch in batches:
                yield encoder.encode(batch) or _KEEPALIVE
                if encoder.is_finished:
                    return


async def until_settled(user: Any, turn_id: str, seconds: float) -> None:
    with counted(user), suppress(TimeoutError):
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
