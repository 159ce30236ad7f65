"""One request to a model, from the connection to the finished reply."""

import base64
import itertools
import json
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from typing import Any

import httpx

from agentkit.blocks import calls_of
from agentkit.conf import settings
from agentkit.exceptions import ModelError
from agentkit.providers import errors, gpt, pool, sse, think_tags
from agentkit.providers.body import Body
from agentkit.providers.catalog import protocol_class
from agentkit.providers.pacing import Pace, calling_when_drained
from agentkit.providers.protocol import Channel, InProcess
from agentkit.providers.redaction import Redactor
from agentkit.providers.relay import Relay
from agentkit.providers.types import Provider, Reply, Request
from agentkit.text import clean, jsonable

CONNECT_TIMEOUT = 10
MOST_GATHERED = 50  # chunks, for a stream that comes too fast ever to be drained
_32_MB = 32 * 2**20
_HEADERS = {"Content-Type": "application/json", "Accept": "*/*", "Accept-Encoding": "gzip", "User-Agent": "agentkit"}


class Exchange:
    """After a failure, `reply.usage` holds what is known to have been spent."""

    def __init__(self, provider: Provider, emit: Callable[[Channel, str], None]) -> None:
        self._provider = provider
        self._redactor = Redactor(provider)
        self._relay = Relay(self._redactor, emit)
        # It gets no method of this object: that cycle would keep the whole turn in memory until a garbage collection.
        self._protocol = protocol_class(provider.protocol)(provider, self._relay.add)
        self._connection: pool.Connection | None = None
        self._lock = threading.Lock()
        self._was_answered = False
        self._pace = Pace()
        self._unparsed: list[bytes] = []
        self._parser = sse.EventParser()
        self._has_had_done = False

    @property
    def reply(self) -> Reply:
        return self._protocol.reply

    def abort(self) -> None:
        """Make `perform` fail now. Safe from any thread, at any time."""
        with self._lock:
            self._relay.is_aborted = True
            if self._connection:
                self._connection.cut()
            self._pace.stop()

    def perform(self, request: Request, *, seconds: float) -> Reply:
        if gpt.needs_responses(self._provider, request):
            self._switch_to("openai-responses")
            request = gpt.for_responses(request)
        self.reply.billing.note_tier(request.settings)
        try:
            if isinstance(self._protocol, InProcess):
                self._protocol.respond(request)
            else:
                body = Body(self._protocol.render_request(request), request.messages)
                self._relay.gathers = True
                del request  # httpx's errors form cycles, which would keep this frame's files in memory
                with pool.borrow(self._provider.base_url) as connection, closing(body):
                    self._hold(connection)
                    try:
                        self._post(connection, body, seconds)
                    finally:
                        self._hold(None)
                        self._relay.flush()
        except (httpx.HTTPError, httpx.InvalidURL, ModelError) as error:
            # From None: the original may quote the key.
            raise self._failure(error) from None
        except Exception as error:  # from a project's own protocol, whose SDK may quote the key too
            words = "".join(traceback.format_exception(error))
            if (redacted := self._redactor.in_reply(words)) == words:
                raise
            raise RuntimeError(redacted) from None
        finally:
            self.reply.id = self._redactor.in_reply(self.reply.id)
        self._relay.finish()
        self.reply.blocks = think_tags.separate(self._redactor.in_reply(jsonable(self.reply.blocks)))
        if self.reply.finish in (None, "stop"):
            self.reply.finish = "tool_calls" if calls_of(self.reply.blocks) else "stop"
        return self.reply

    def _switch_to(self, protocol: str) -> None:
        reply = self.reply  # the caller already holds it
        self._provider = replace(self._provider, protocol=protocol)
        self._protocol = protocol_class(protocol)(self._provider, self._relay.add)
        self._protocol.reply = reply

    def _hold(self, connection: pool.Connection | None) -> None:
        with self._lock:
            self._connection = connection
            if connection and self._relay.is_aborted:
                connection.cut()

    def _post(self, connection: pool.Connection, body: Body, seconds: float) -> None:
        if body.size > _32_MB and "32-mb-requests" in self._provider.quirks:
            words = f"The request has {body.size:,} bytes, and provider {self._provider.alias!r} takes 32 MB at most."
            raise ModelError(words, code="request_too_large")
        patience = max(min(self._provider.timeout, seconds), 0.001)
        deadline = time.monotonic() + seconds
        url = _url(self._provider.base_url, self._protocol.path)
        layers = (_HEADERS, self._protocol.render_headers(), _sign_in(url), self._provider.headers)
        headers = {name.lower(): value for layer in layers for name, value in layer.items()}
        headers["content-length"] = str(body.size)  # or it would be chunked, which some servers refuse
        timeout = httpx.Timeout(patience, connect=min(CONNECT_TIMEOUT, patience))
        with closing(connection.post(url, headers, body, timeout)) as response:
            chunks = _limited(_chunks_of(response), deadline)
            if not response.is_success:
                raise errors.parse_error(response.status_code, _text(chunks), response.headers)
            self._was_answered = True
            # Content types are often wrong or missing, so the first bytes decide.
            head = b""
            while len(head.lstrip()) < 9 and (chunk := next(chunks, b"")):
                head += chunk
            whole = itertools.chain([head], chunks)
            if head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"data:", b"event:", b"id:", b"retry:", b":")):
                self._read_stream(whole, response)
            else:
                self._read(_text(whole), self._protocol.parse_body)
                self._protocol.close()

    def _read_stream(self, chunks: Iterator[bytes], response: httpx.Response) -> None:
        """All that has arrived is taken from httpx first, and then parsed at once."""
        try:
            with self._pace, calling_when_drained(response, self._parse_and_pause):
                for chunk in chunks:
                    self._unparsed.append(chunk)
                    if len(self._unparsed) >= MOST_GATHERED:
                        self._parse()
        except httpx.TransportError:
            self._parse()
            if not self._has_had_done:
                raise
        else:
            self._parse()
            self._read_events(self._parser.finish())
        self._protocol.close()
        if self.reply.finish is None and not self._has_had_done:
            raise ModelError("The stream ended before the reply did.", code="stream_cut", transient=True)

    def _parse_and_pause(self) -> None:
        self._parse()
        if self._relay.has_begun:  # the first word is never kept waiting
            self._pace.pause()

    def _parse(self) -> None:
        received = b"".join(self._unparsed)
        self._unparsed.clear()
        self._read_events(self._parser.feed(received))

    def _read_events(self, events: list[sse.Event]) -> None:
        for name, data in events:
            if (bare := data.strip()) == "[DONE]":
                self._has_had_done = True
            elif bare:
                self._read(data, self._protocol.parse_event, name)
        self._relay.flush()

    def _read(self, text: str, parse: Callable[[dict[str, Any]], None], event_name: str | None = None) -> None:
        try:
            data = json.loads(text)
            errors.raise_if_error(data, event_name or "")
            parse(data)
        except ModelError as error:
            if not self._relay.is_aborted and error.code != "malformed_reply":
                self.reply.usage = None  # the provider disowned this reply
            raise
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            if event_name is not None and isinstance(error, json.JSONDecodeError):
                raise ModelError(f"The stream broke off in: {text}", code="stream_cut", transient=True) from error
            raise ModelError(
                f"This is no {self._provider.protocol} reply ({type(error).__name__}: {error}). "
                f"Check the provider's BASE_URL and PROTOCOL. It sent: {text}",
                code="bad_reply",
                transient=not text.lstrip().startswith("<"),  # a web page means a wrong address
            ) from error

    def _failure(self, error: Exception) -> ModelError:
        if not isinstance(error, ModelError):
            lost = "stream_cut" if self._was_answered else "connection_failed"
            error = ModelError(
                f"{type(error).__name__} from provider {self._provider.alias!r}: {error}",
                code="provider_timeout" if isinstance(error, httpx.TimeoutException) else lost,
                transient=not isinstance(error, httpx.InvalidURL | httpx.UnsupportedProtocol),
            )
        words = self._redactor.in_error(str(error))
        return ModelError(
            clean(words[:4000]), code=error.code, transient=error.transient, retry_after=error.retry_after
        )


@lru_cache
def _url(base_url: str, path: str) -> httpx.URL:
    base = httpx.URL(base_url)
    return base.copy_with(path=base.path.rstrip("/") + path)


def _sign_in(url: httpx.URL) -> dict[str, str]:
    """For a server behind a password, as in https://name:password@host/v1."""
    if not url.userinfo:
        return {}
    return {"Authorization": f"Basic {base64.b64encode(f'{url.username}:{url.password}'.encode()).decode()}"}


def _chunks_of(response: httpx.Response) -> Iterable[bytes]:
    """`iter_bytes` takes each chunk through two more layers, which only a compressed one needs."""
    assert isinstance(response.stream, httpx.SyncByteStream)
    return response.iter_bytes() if "content-encoding" in response.headers else response.stream


def _limited(chunks: Iterable[bytes], deadline: float) -> Iterator[bytes]:
    size = 0
    limit = settings.MAX_REPLY_BYTES
    for chunk in chunks:
        if (size := size + len(chunk)) > limit:
            raise ModelError(f"The reply is over MAX_REPLY_BYTES ({limit}).", code="reply_too_large")
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("the turn's time budget ran out")
        yield chunk


def _text(chunks: Iterator[bytes]) -> str:
    return b"".join(chunks).decode("utf-8-sig", "replace")
