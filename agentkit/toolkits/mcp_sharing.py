"""Connections for servers that are described afresh in each turn. Equal endpoints share one, and idle ones close."""

import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from agentkit.background import Background
from agentkit.conf import settings
from agentkit.toolkits.mcp_connection import Connection, Endpoint


@dataclass(eq=False)
class _Entry:
    key: Hashable
    connection: Connection
    users: int = 0
    used_at: float = 0


class SharedConnections(Background[_Entry]):
    def _reset(self) -> None:
        super()._reset()
        self._entries: dict[Hashable, _Entry] = {}

    @contextmanager
    def using(self, endpoint: Endpoint) -> Iterator[Connection]:
        key = endpoint.key()
        with self._lock:
            if key not in self._entries:
                self._entries[key] = _Entry(key, Connection(endpoint))
            entry = self._entries[key]
            entry.users += 1
        try:
            self.add(entry)
            yield entry.connection
        finally:
            with self._lock:
                entry.users -= 1
                entry.used_at = time.monotonic()
                has_too_many = len(self._entries) > settings.MAX_IDLE_MCP_CONNECTIONS
            if has_too_many:
                self.hurry()

    def close(self, endpoint: Endpoint) -> None:
        if entry := self._entries.get(endpoint.key()):
            self._close_unless_used(entry)

    def interval(self) -> float:
        return min(settings.MCP_IDLE_TIMEOUT / 4, 1)

    def tick(self, members: list[_Entry]) -> None:
        newest_first = sorted((each for each in members if not each.users), key=lambda each: -each.used_at)
        for place, entry in enumerate(newest_first):
            is_old = time.monotonic() - entry.used_at > settings.MCP_IDLE_TIMEOUT
            if is_old or place >= settings.MAX_IDLE_MCP_CONNECTIONS:
                self._close_unless_used(entry)

    def _close_unless_used(self, entry: _Entry) -> None:
        with self._lock:
            if entry.users or self._entries.get(entry.key) is not entry:
                return
            del self._entries[entry.key]
        self.discard(entry)
        # On a thread of its own, since one tenant's server may take its whole timeout to say goodbye.
        threading.Thread(target=entry.connection.close, name="agentkit-mcp-closing", daemon=True).start()


shared = SharedConnections()
