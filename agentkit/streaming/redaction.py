"""What an owner may see. The API's JSON and every stream go through here."""

from contextlib import suppress
from typing import Any

from django.utils.translation import gettext

from agentkit.blocks import ToolCall
from agentkit.models import Message, ToolExecution
from agentkit.text import parse_object

_NOT_SHOWN = ("state", "private", "note", "original")


def arguments(call: ToolCall) -> dict[str, Any] | None:
    if call.get("private"):
        return None
    with suppress(ValueError):
        return parse_object(call["arguments"])
    return {}


def result(execution: ToolExecution) -> Any:
    return None if execution.private else execution.result


def output(execution: ToolExecution) -> dict[str, Any]:
    if execution.private:
        return {"files": [], "sources": []}
    return {"files": execution.files, "sources": execution.sources}


def error(execution: ToolExecution) -> dict[str, str] | None:
    if execution.error and execution.private:
        return {"code": execution.error["code"], "message": gettext("This tool's details are private.")}
    return dict(execution.error) if execution.error else None


def question(execution: ToolExecution) -> dict[str, Any]:
    """Of a `Wait` that is for the owner or their front end."""
    terms = execution.wait_terms
    arguments = None if execution.private else execution.written_arguments
    return {"prompt": terms.prompt, "expects": terms.schema, "arguments": arguments}


def content(message: Message) -> list[dict[str, Any]]:
    is_private = bool(message.tool_execution and message.tool_execution.private)
    blocks = []
    for block in message.content[:1] if is_private else message.content:
        shown = {key: value for key, value in block.items() if key not in _NOT_SHOWN}
        if block["type"] == "tool_call":
            shown["arguments"] = arguments(block)
        elif block["type"] == "file":
            shown |= block.get("original", {})
        elif is_private:
            shown["text"] = ""
        blocks.append(shown)
    return blocks


def text(message: Message) -> str:
    return "" if message.tool_execution and message.tool_execution.private else message.text
