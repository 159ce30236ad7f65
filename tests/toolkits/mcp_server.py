"""A server made with the official SDK: stdio, or streamable HTTP on the port given."""

import os
import sys

from mcp.server import MCPServer
from mcp.server.mcpserver import Context

server = MCPServer("test", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def balk() -> str:
    raise ValueError("no")


@server.tool()
def die() -> str:
    os._exit(1)


@server.tool()
def who(ctx: Context) -> str:
    """The caller's credentials, and the port or the process that stands for its connection."""
    if request := ctx.request_context.request:
        return f"{request.headers['authorization']} {request.client.port}"
    return f"{os.environ['TOKEN']} {os.getpid()}"


@server.tool()
def not_allowed() -> str:
    return "secret"


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
