"""One connection to an MCP server, and the tools that it has listed."""

import atexit
import logging
import os
import sys
import threading
import time
from collections.abc import AsyncIterator, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from agentkit.exceptions import ToolError

logger = logging.getLogger(__name__)

RETRY_LISTING_AFTER = 10

_open: set["Connection"] = set()
# A parent's, kept from the garbage collector, which would try to close them.
_inherited: list["Session | None"] = []


@dataclass(frozen=True, repr=False)
class Endpoint:
    """All that a server is reached by, with its credentials."""

    url: str
    command: Sequence[str]
    headers: Mapping[str, str]
    env: Mapping[str, str]
    timeout: float

    def key(self) -> Hashable:
        return self.url, tuple(self.command), frozenset(self.headers.items()), frozenset(self.env.items()), self.timeout


@dataclass(eq=False)
class Session:
    """The SDK has no sync client, so its own lives in an event loop in another thread, behind a portal."""

    stack: ExitStack = field(default_factory=ExitStack)
    portal: Any = None
    client: Any = None
    calls: int = 0

    def close(self) -> None:
        with suppress(Exception):  # it is usually being closed because it broke
            self.stack.close()


class Connection:
    """Nothing connects until it is used."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self.listed: dict[str, Any] = {}
        self._listed_at = -float("inf")
        self._lock = threading.RLock()
        self._session: Session | None = None

    @contextmanager
    def session(self) -> Iterator[Session]:
        """One that has just answered, so that a call fails only if the server dies meanwhile."""
        with self._lock:
            session = self._connect()
            session.calls += 1
        try:
            yield session
        finally:
            with self._lock:
                session.calls -= 1
                if session is not self._session and not session.calls:
                    session.close()

    def _connect(self) -> Session:
        from anyio.from_thread import start_blocking_portal

        for is_new in (self._session is None, True):
            session = self._session = self._session or Session()
            try:
                if is_new:
                    _open.add(self)
                    session.portal = session.stack.enter_context(start_blocking_portal(name="mcp"))
                    client = session.portal.wrap_async_context_manager(self._client())
                    session.client = session.stack.enter_context(client)
                self.listed = session.portal.call(_list_tools, session.client)
                return session
            except Exception as error:
                if session.calls:  # they may yet be answered, so the last of them closes it
                    self._session = None
                else:
                    self.close()
                if is_new:
                    logger.warning("An MCP server can't be reached: %s", type(error).__name__)
                    break
        raise ToolError("The tool's server can't be reached, so it did not run.")

    def listing(self, remote_name: str) -> Any:
        if not self.listed and time.monotonic() - self._listed_at > RETRY_LISTING_AFTER:
            with suppress(ToolError), self._lock:
                self._connect()
            self._listed_at = time.monotonic()
        return self.listed.get(remote_name)

    def close(self) -> None:
        with self._lock:
            session = self._session
            self._session = None
            _open.discard(self)
            if session:
                session.close()

    def forget(self) -> None:
        """After a fork."""
        _inherited.append(self._session)
        self._lock = threading.RLock()
        self._session = None

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Any]:
        import httpx2
        from mcp import Client, StdioServerParameters
        from mcp.client.stdio import stdio_client
        from mcp.client.streamable_http import streamable_http_client

        endpoint = self._endpoint
        async with httpx2.AsyncClient(headers=endpoint.headers, timeout=endpoint.timeout) as http:
            if endpoint.url:
                transport = streamable_http_client(endpoint.url, http_client=http)
            else:
                program, *args = endpoint.command
                process = StdioServerParameters(command=program, args=args, env=dict(endpoint.env))
                # Celery replaces sys.stderr with something that a child process can't inherit.
                transport = stdio_client(process, errlog=sys.__stderr__ or sys.stderr)
            # By the time that a result is at odds with its schema, the tool has run. The model had better read it.
            async with Client(transport, read_timeout_seconds=endpoint.timeout, validate_tool_results=False) as client:
                yield client


async def _list_tools(client: Any) -> dict[str, Any]:
    """An empty cursor is a cursor. But some servers mean the end by it, and then start again or refuse it."""
    from mcp import MCPError

    listed: dict[str, Any] = {}
    cursor = None
    for _ in range(100):
        try:
            page = await client.list_tools(cursor=cursor, cache_mode="bypass")
        except MCPError:
            if cursor == "":
                break
            raise
        is_repeat = bool(page.tools) and all(each.name in listed for each in page.tools)
        listed |= {each.name: each for each in page.tools}
        if page.next_cursor is None or (cursor == "" and is_repeat) or (page.next_cursor == cursor and not page.tools):
            break
        cursor = page.next_cursor
    return listed


@atexit.register
def _close_all() -> None:
    for connection in list(_open):
        connection.close()


def _forget_all() -> None:
    while _open:
        _open.pop().forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_all)
