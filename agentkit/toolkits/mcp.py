"""An MCP server's tools as an agent's. Needs the extra `mcp`."""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from importlib.util import find_spec
from typing import Any

from agentkit.definitions.agents import is_choosing_tools
from agentkit.definitions.parameters import ExplicitParameters
from agentkit.definitions.patterns import without_patterns
from agentkit.definitions.tools import Options, Tool
from agentkit.exceptions import ConfigurationError, OutcomeUnknown, ToolError, suggest
from agentkit.toolkits.mcp_connection import Connection, Endpoint, Session
from agentkit.toolkits.mcp_results import result_of
from agentkit.toolkits.mcp_sharing import shared

logger = logging.getLogger(__name__)


class MCPServer:
    """A server at a `url` (streamable HTTP), or started by a `command` (stdio). Nothing connects until it is used.

    One that is made inside an agent's `tools` function shares its connection with its equals. Any other has its own.
    """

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
        if is_choosing_tools.get():
            # Copies, since a tenant's credentials must stay those that its connection is known by.
            self._endpoint = Endpoint(url, tuple(command), dict(headers or {}), dict(env or {}), timeout)
            self._own_connection = None
        else:
            self._endpoint = Endpoint(url, command, {} if headers is None else headers, env or {}, timeout)
            self._own_connection = Connection(self._endpoint)

    def tool(self, remote_name: str, /, *, name: str = "", **options: Any) -> Tool[..., Any]:
        """Allow one of the server's tools. `options` are those of `@tool`: the server's own hints are ignored."""
        for option in options.keys() - {each.name for each in fields(Tool)}:
            advice = suggest(option, Options.__annotations__.keys() - {"schema"})
            raise ConfigurationError(f"MCPServer.tool has no option {option!r}. {advice}")

        def call(**arguments: Any) -> Any:
            with self._connection() as connection, connection.session() as session:
                if remote_name not in connection.listed:
                    raise ToolError(f"The server has no tool {remote_name!r}.")
                return _call(session, remote_name, arguments, is_harmless=options.get("effect") == "read")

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
        """A shared connection stays open if it is in use."""
        if self._own_connection:
            self._own_connection.close()
        else:
            shared.close(self._endpoint)

    def _connection(self) -> AbstractContextManager[Connection]:
        return nullcontext(self._own_connection) if self._own_connection else shared.using(self._endpoint)

    def _listing(self, remote_name: str) -> Any:
        with self._connection() as connection:
            return connection.listing(remote_name)


def _call(session: Session, remote_name: str, arguments: dict[str, Any], *, is_harmless: bool) -> Any:
    from mcp import MCPError
    from mcp.types import CONNECTION_CLOSED, INTERNAL_ERROR, REQUEST_TIMEOUT
    from pydantic import ValidationError

    try:
        result = session.portal.call(session.client.call_tool, remote_name, arguments)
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


class _RemoteParameters:
    """While the server is down the tool is still offered, so that calling it is an error that the model can read."""

    def __init__(self, server: MCPServer, remote_name: str) -> None:
        self._server = server
        self._name = remote_name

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
