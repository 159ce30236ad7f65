"""A stdio server that refuses to list its tools while a call is running, as one with a rate limit may."""

import sys
from pathlib import Path

import anyio
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

running = []


async def list_tools(context, params):
    if running:
        raise MCPError(code=types.INTERNAL_ERROR, message="Too many requests.")
    return types.ListToolsResult(tools=[types.Tool(name="work", input_schema={"type": "object"})])


async def call_tool(context, params):
    if not (began := Path(sys.argv[1])).exists():
        running.append(None)
        began.touch()
        await anyio.sleep(5)
        running.pop()
    return types.CallToolResult(content=[types.TextContent(type="text", text="done")])


async def main():
    server = Server("busy", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(main)
