"""A relay in front of PostgreSQL that notes what the server completes, however the client built its SQL."""

import socket
import struct
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import Self
from urllib.parse import urlsplit

_TRANSACTION_TAGS = (b"BEGIN", b"START", b"COMMIT", b"ROLLBACK")


class Relay:
    def __init__(self, database_url: str) -> None:
        parts = urlsplit(database_url)
        self._server = (parts.hostname, parts.port or 5432)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._events: list[tuple[float, str]] = []
        user, at, _ = parts.netloc.rpartition("@")
        address = f"{user}{at}127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = parts._replace(netloc=address, query="sslmode=disable&gssencmode=disable").geturl()

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def between(self, start: float, end: float) -> Counter[str]:
        """Commits (a query outside a transaction is one), queries (not BEGIN or COMMIT) and round trips."""
        return Counter(kind for at, kind in self._events if start <= at < end)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(self._server)
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for direction in (self._pass_requests, self._pass_replies):
                    threading.Thread(target=direction, args=(client, server), daemon=True).start()

    def _pass_requests(self, client: socket.socket, server: socket.socket) -> None:
        with suppress(OSError):
            while data := client.recv(65536):
                server.sendall(data)
            server.shutdown(socket.SHUT_WR)

    def _pass_replies(self, client: socket.socket, server: socket.socket) -> None:
        has_worked = False
        with suppress(OSError), client, server, server.makefile("rb") as replies:
            while len(head := replies.read(5)) == 5:
                kind, length = struct.unpack("!cI", head)
                body = replies.read(length - 4)
                if kind == b"C" and not body.startswith(_TRANSACTION_TAGS):  # CommandComplete
                    has_worked = True
                    self._note("queries")
                elif kind == b"Z":  # ReadyForQuery, with "I" if no transaction is open
                    self._note("round trips")
                    if body == b"I" and has_worked:
                        has_worked = False
                        self._note("commits")
                client.sendall(head + body)

    def _note(self, kind: str) -> None:
        self._events.append((time.monotonic(), kind))
