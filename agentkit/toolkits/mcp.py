"""An MCP server's tools as an agent's. Needs the extra `mcp`."""

import atexit
import hashlib
import logging
import os
import re
import sys
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from importlib.util import find_spec
from typing import Any

from agentkit.definitions.parameters import ExplicitParameters
from agentkit.definitions.patterns import without_patterns
from agentkit.definitions.tools import Tool
from agentkit.exceptions import ConfigurationError, OutcomeUnknown, ToolError
from agentkit.toolkits.mcp_results import result_of

logger = logging.getLogger(__name__)

RETRY_LISTING_AFTER = 10


class MCPServer:
    """A server at a `url` (streamable HTTP), or started by a `command` (stdio). Nothing connects until it is used."""

    def __init__(
        self,
        url: str = "",
        *,
        command: Sequence[str] = (),
        headers: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 60,
    ) -> None:
        if bool(url) == bool(command) or isinstance(command, str):
            raise ConfigurationError('MCPServer needs either a url, or a command as a list: ["python", "server.py"].')
        if find_spec("mcp") is None:
            raise ConfigurationError("MCPServer needs the MCP SDK: install agentkit with its extra `mcp`.")
        self._url, self._command, self._headers, self._env, self._timeout = url, command, headers, env, timeout
        self._listed: dict[str, Any] = {}
        self._listed_at = -float("inf")
        self._stack: ExitStack
        self._session: tuple[Any, Any] | None
        self._forget_connection()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_connection)
        atexit.register(self.close)

    def tool(self, remote_name: str, /, *, name: str = "", **options: Any) -> Tool[..., Any]:
        """Allow one of the server's tools. `options` are those of `@tool`: the server's own hints are ignored."""

        def call(**arguments: Any) -> Any:
            return self._call(remote_name, arguments, is_harmless=options.get("effect") == "read")

        def description() -> str:
            return getattr(self._listing(remote_name), "description", None) or ""

        options.setdefault("description", description)
        name = name or _usable_name(remote_name)
        return Tool(function=call, name=name, parameters=_RemoteParameters(self, remote_name), **options)

    def tools(self, *remote_names: str, **options: Any) -> list[Tool[..., Any]]:
        uses = Counter(map(_usable_name, set(remote_names)))
        names = {each: _usable_name(each, is_shared=uses[_usable_name(each)] > 1) for each in remote_names}
        return [self.tool(each, **{"name": names[each], **options}) for each in remote_names]

    def close(self) -> None:
        with self._lock:
            stack, self._stack, self._session = self._stack, ExitStack(), None
            with suppress(Exception):  # it is usually being closed because it broke
                stack.close()

    def _forget_connection(self) -> None:
        self._lock = threading.RLock()
        # A parent's is kept from the garbage collector, which would try to close it.
        self._inherited = (getattr(self, "_inherited", None), getattr(self, "_stack", None))
        self._stack = ExitStack()
        self._session = None

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Any]:
        import httpx2
        from mcp import Client, StdioServerParameters
        from mcp.client.stdio import stdio_client
        from mcp.client.streamable_http import streamable_http_client

        async with httpx2.AsyncClient(headers=self._headers, timeout=self._timeout) as http:
            if self._url:
                transport = streamable_http_client(self._url, http_client=http)
            else:
                program, *args = self._command
                process = StdioServerParameters(command=program, args=args, env=dict(self._env or {}))
                # Celery replaces sys.stderr with something that a child process can't inherit.
                transport = stdio_client(process, errlog=sys.__stderr__ or sys.stderr)
            # By the time that a result is at odds with its schema, the tool has run. The model had better read it.
            async with Client(transport, read_timeout_seconds=self._timeout, validate_tool_results=False) as client:
                yield client

    def _connect(self) -> tuple[Any, Any]:
        """A connection that has just answered, so that a call on it fails only if the server dies meanwhile."""
        from anyio.from_thread import start_blocking_portal

        with self._lock:
            for is_new in (self._session is None, True):
                try:
                    if self._session is None:
                        # The SDK has no sync client, so its own lives in an event loop in another thread.
                        portal = self._stack.enter_context(start_blocking_portal(name="mcp"))
                        client = self._stack.enter_context(portal.wrap_async_context_manager(self._client()))
                        self._session = portal, client
                    self._listed = self._session[0].call(_list_tools, self._session[1])
                    return self._session
                except Exception as error:
                    self.close()
                    if is_new:
                        logger.warning("An MCP server can't be reached: %s", type(error).__name__)
                        break
            raise ToolError("The tool's server can't be reached, so it did not run.")

    def _listing(self, remote_name: str) -> Any:
        if not self._listed and time.monotonic() - self._listed_at > RETRY_LISTING_AFTER:
            with suppress(ToolError):
                self._connect()
            self._listed_at = time.monotonic()
        return self._listed.get(remote_name)

    def _call(self, remote_name: str, arguments: dict[str, Any], *, is_harmless: bool) -> Any:
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED, INTERNAL_ERROR, REQUEST_TIMEOUT
        from pydantic import ValidationError

        portal, client = self._connect()
        if remote_name not in self._listed:
            raise ToolError(f"The server has no tool {remote_name!r}.")
        try:
            result = portal.call(client.call_tool, remote_name, arguments)
        except Exception as error:
            if isinstance(error, MCPError) and error.code not in (CONNECTION_CLOSED, INTERNAL_ERROR, REQUEST_TIMEOUT):
                raise ToolError(error.message) from error
            words = "The tool's server did not answer."
            if isinstance(error, MCPError) and error.code == INTERNAL_ERROR:
                words = f"The tool's server reported an internal error: {error.message}"
            elif isinstance(error, ValidationError):
                words = "The tool's server gave an answer that can't be read."
            raise (ToolError if is_harmless else OutcomeUnknown)(words) from error
        return result_of(result)


def _usable_name(remote_name: str, *, is_shared: bool = False) -> str:
    """As providers take it. It depends on no listing, so a stored call means the same tool in every process."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", remote_name)
    if len(name) <= 64 and (name == remote_name or (remote_name.isascii() and not is_shared)):
        return name
    return f"{name[:55]}_{hashlib.sha256(remote_name.encode()).hexdigest()[:8]}"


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


class _RemoteParameters:
    """While the server is down the tool is still offered, so that calling it is an error that the model can read."""

    def __init__(self, server: MCPServer, remote_name: str) -> None:
        self._server, self._name = server, remote_name

    @property
    def schema(self) -> dict[str, Any]:
        # The server checks the patterns that are left out.
        schema = without_patterns(getattr(self._server._listing(self._name), "input_schema", {}))
        return {**schema, "type": "object", "properties": schema.get("properties") or {}}

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        from referencing.exceptions import Unresolvable

        try:
            return ExplicitParameters(self._name, self.schema).validate(arguments)
        except (ConfigurationError, Unresolvable) as error:
            logger.warning("Only its server can check the arguments of the MCP tool %r: %s", self._name, error)
            return arguments
