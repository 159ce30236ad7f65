"""A stdio server on the SDK's low-level class, which sends what servers in other languages do.

Its argument says what its empty cursor means: "more", or the end, after which it starts "again" or "refuses".
"""

import json
import sys

import anyio
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

LETTERS = {"type": "string", "pattern": r"^\p{L}+$"}
NAMES = ["files.read", "files_read", "files/read", "ns.list", "поиск", "x" * 70]
SCHEMAS = {
    **{name: {} for name in [*NAMES, "reply"]},
    "greet": {
        "properties": {
            "name": LETTERS,
            "code": {"oneOf": [LETTERS, {"type": "string", "pattern": r"^(?<digits>\d+)$"}]},
            "ages": {
                "type": "object",
                "patternProperties": {LETTERS["pattern"]: {"type": "integer"}},
                "additionalProperties": False,
            },
            "limit": {"type": "integer", "default": 3},
        }
    },
    "outdated": {"properties": {"n": {"type": "number", "minimum": 0, "exclusiveMinimum": True}}},
    "dangling": {"properties": {"n": {"$ref": "#/$defs/missing"}}},
}
OUTPUT = {"type": "object", "properties": {"name": LETTERS}}
TOOLS = [
    types.Tool(name=name, input_schema={"type": "object", **schema}, output_schema=OUTPUT if name == "greet" else None)
    for name, schema in SCHEMAS.items()
]


async def list_tools(context, params):
    meaning = sys.argv[1]
    is_second = params is not None and params.cursor == ""
    if meaning == "more":
        return types.ListToolsResult(tools=TOOLS[1:]) if is_second else page_with_empty_cursor(TOOLS[:1])
    if is_second and meaning == "refuses":
        raise MCPError(code=types.INVALID_PARAMS, message="No such cursor.")
    return page_with_empty_cursor(TOOLS)


def page_with_empty_cursor(tools):
    return types.ListToolsResult(tools=tools, next_cursor="")


async def call_tool(context, params):
    if params.name == "reply" and "fault" in params.arguments:
        raise MCPError(code=types.INTERNAL_ERROR, message=params.arguments["fault"])
    if params.name == "reply":
        return types.CallToolResult.model_validate(params.arguments)
    text = types.TextContent(type="text", text=json.dumps([params.name, params.arguments]))
    return types.CallToolResult(content=[text], structured_content={} if params.name == "greet" else None)


async def main():
    server = Server("odd", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(main)
