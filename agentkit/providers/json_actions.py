"""Tool calling for models that have none: the tools go in the instructions, and each reply is one JSON action."""

import json
import re
from dataclasses import replace
from typing import Any

from agentkit.blocks import Block, calls_of, text_block, text_of
from agentkit.providers.types import PromptMessage, Request
from agentkit.providers.written_calls import NAMES_FOR_ARGUMENTS
from agentkit.text import as_text, distinct, dumps, find_json

FORMAT = """\
Reply with exactly one JSON object, and nothing else. To use a tool:
{"thought": "why", "tool": "its name", "arguments": {}}
To give your final answer:
{"thought": "why", "final": "the answer"}"""

_ACTION_KEY = re.compile(r"""["'](tool|final)["']\s*:""")


def render_request(request: Request) -> Request:
    tools = "\n".join(map(dumps, request.tools)) or "none"
    instructions = f"{request.instructions}\n\nYour tools:\n{tools}\n\n{FORMAT}".lstrip()
    return replace(request, instructions=instructions, tools=(), messages=list(map(_render_message, request.messages)))


def _render_message(message: PromptMessage) -> PromptMessage:
    if message.role == "user" or message.is_raw:
        return message
    if message.role == "tool":
        results = [f"Result of {b['name']}: {b['text']}" for b in message.blocks if b["type"] == "tool_result"]
        return PromptMessage("user", [text_block("\n\n".join(results))])
    thoughts = [block["text"] for block in message.blocks if block["type"] == "reasoning"]
    thought = {"thought": thoughts[-1]} if thoughts else {}
    actions: list[dict[str, Any]] = [
        {**thought, "tool": call["name"], "arguments": next(find_json(call["arguments"]), {})}
        for call in calls_of(message.blocks)
    ]
    actions = actions or [{**thought, "final": text_of(message.blocks)}]
    return PromptMessage("assistant", [text_block("\n".join(map(dumps, actions)))])


def parse_action(text: str) -> list[Block]:
    """A reply's action, as the blocks that a native reply would have. Raises ValueError unless it has just one."""
    found = list(find_json(text))
    readings = [blocks for action in found if isinstance(action, dict) and (blocks := _blocks_of(action))]
    if not readings:
        raise ValueError(f"That is not a readable action. {FORMAT}")
    has_a_broken_one = len(_ACTION_KEY.findall(text)) > len(_ACTION_KEY.findall(dumps(found)))
    if has_a_broken_one or len(distinct(blocks[-1] for blocks in readings)) > 1:
        raise ValueError(f"That is more than one action, so none was taken. {FORMAT}")
    return readings[0]


def _blocks_of(action: dict[str, Any]) -> list[Block]:
    thought = action.get("thought")
    is_final = action.get("final") not in (None, "")
    blocks: list[Block] = [{"type": "reasoning", "text": as_text(thought)}] if thought else []
    if action.get("tool") and isinstance(action["tool"], str):
        if is_final:
            raise ValueError(f"That is both a call and an answer, so neither was taken. {FORMAT}")
        return [*blocks, {"type": "tool_call", "id": "", "name": action["tool"], "arguments": _arguments_of(action)}]
    return [*blocks, text_block(as_text(action["final"]))] if is_final else []


def _arguments_of(action: dict[str, Any]) -> str:
    """If they were elsewhere and we took them to be missing, the tool would run with its defaults."""
    others = action.keys() - {"thought", "tool", "final"}
    keys = {"arguments"} if action.get("arguments") else {key for key in others if action[key] not in (None, "", {})}
    if len(keys) > 1 or not keys <= NAMES_FOR_ARGUMENTS:
        raise ValueError(f'The tool did not run. All its arguments must be under "arguments". {FORMAT}')
    arguments = (action[keys.pop()] if keys else None) or {}
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
