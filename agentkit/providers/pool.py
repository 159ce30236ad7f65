"""Kept-alive connections to providers, which another thread can cut.

Each request borrows a whole httpx transport. A shared one would not say which socket a request is waiting on,
and cutting that socket is the only way to end a blocked read. No cookie is sent, since one serves many tenants.
"""

import atexit
import os
import socket
import ssl
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from urllib.request import getproxies

import httpx

from agentkit.seams import Seam

# For all addresses together, since each tenant may have its own.
MAX_IDLE = 500


class Connection:
    def __init__(self) -> None:
        # A client knows which addresses a proxy is for. Otherwise it would only add to the cost of each request.
        self._sender = httpx.Client(verify=_tls()) if getproxies() else httpx.HTTPTransport(verify=_tls())
        self.was_cut = False
        self._socket: socket.socket | None = None

    def post(
        self, url: httpx.URL, headers: Mapping[str, str], body: Iterable[bytes], timeout: httpx.Timeout
    ) -> httpx.Response:
        """The body is left to be read, and the caller closes the response."""
        extensions = {"timeout": timeout.as_dict(), "trace": self._trace}
        request = httpx.Request("POST", url, headers=headers, content=body, extensions=extensions)
        if isinstance(self._sender, httpx.Client):
            return self._sender.send(request, stream=True)
        return self._sender.handle_request(request)

    def close(self) -> None:
        self._sender.close()

    def _trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = info["return_value"].get_extra_info("socket")
            if self.was_cut:
                self.cut()

    def cut(self) -> None:
        self.was_cut = True
        if self._socket is not None:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # beneath TLS, which isn't thread-safe


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


_idle: dict[str, list[Connection]] = {}  # by address, with the one that was used longest ago first
_lock = threading.Lock()


@Seam
@contextmanager
def borrow(base_url: str) -> Iterator[Connection]:
    with _lock:
        connection = _take(base_url, -1) if base_url in _idle else None
    connection = connection or Connection()
    try:
        yield connection
    finally:
        for unwanted in [connection] if connection.was_cut else _put_back(base_url, connection):
            unwanted.close()


def _take(base_url: str, position: int) -> Connection:
    connection = _idle[base_url].pop(position)
    if not _idle[base_url]:
        del _idle[base_url]
    return connection


def _put_back(base_url: str, connection: Connection) -> list[Connection]:
    """Returns those that have to make room for it."""
    with _lock:
        _idle[base_url] = [*_idle.pop(base_url, ()), connection]
        too_many = sum(map(len, _idle.values())) - MAX_IDLE
        return [_take(next(iter(_idle)), 0) for _ in range(too_many)]


@atexit.register
def _close_idle() -> None:
    for connections in _idle.values():
        for connection in connections:
            connection.close()


def _forget_inherited() -> None:
    global _lock
    _lock = threading.Lock()
    _idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_inherited)
