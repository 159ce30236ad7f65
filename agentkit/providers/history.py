"""What every protocol does to history before it renders it, so that any provider accepts any other's."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from agentkit.blocks import Block, File, ToolCall, ToolResult, calls_of, text_block, text_of
from agentkit.providers.body import placeholder
from agentkit.providers.types import PromptMessage, Provider
from agentkit.text import dumps, parse_object

T = TypeVar("T")


@dataclass
class _Progress:
    """How far rendering has come. It is kept on the last message, and the next request goes on from there."""

    items: list[Any] = field(default_factory=list)
    call_ids: set[str] = field(default_factory=set)
    previous: PromptMessage = field(default_factory=lambda: PromptMessage("user", []))


def rendered(
    messages: Sequence[PromptMessage], provider: Provider, render: Callable[[PromptMessage], Iterable[T]]
) -> list[T]:
    """Each message is rendered once, however many requests it is in, so the results must not be changed."""
    key = provider.protocol  # one turn's requests to Azure may go by two
    done = next((count for count in range(len(messages), 0, -1) if key in messages[count - 1].memo), 0)
    progress: _Progress = messages[done - 1].memo.pop(key) if done else _Progress()
    for original in messages[done:]:
        message = _normal(original, progress.previous, provider, progress.call_ids)
        if all(block["type"] == "reasoning" for block in message.blocks):
            continue  # an empty message would be refused
        if (progress.previous.role, message.role) == ("tool", "user") and "no-user-after-tool" in provider.quirks:
            progress.items += render(PromptMessage("assistant", [text_block("OK.")]))
        progress.items += render(message)
        progress.previous = message
    if messages:
        messages[-1].memo[key] = progress
    return list(progress.items)


def _normal(message: PromptMessage, previous: PromptMessage, provider: Provider, used: set[str]) -> PromptMessage:
    """Valid and unique call ids, valid names and arguments, and no blank text."""
    blocks: list[Block]
    if message.role == "tool":
        results = [block for block in message.blocks if block["type"] == "tool_result"]
        blocks = [_result(result, call) for result, call in zip(results, calls_of(previous.blocks), strict=True)]
    else:
        valid = r"[A-Za-z0-9]{9}" if "nine-character-ids" in provider.quirks else r"[A-Za-z0-9_-]{1,40}"
        blocks = [_call(b, valid, used) if b["type"] == "tool_call" else inline_text_file(b) for b in message.blocks]
        blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        blocks = _follow_new_ids(blocks, calls_of(message.blocks))
    return PromptMessage(message.role, blocks)


def _call(call: ToolCall, valid: str, used: set[str]) -> ToolCall:
    call_id = call["id"]
    while call_id in used or not re.fullmatch(valid, call_id):
        # Derived from what came before, so that it is the same in every later prompt.
        call_id = hashlib.sha256(f"{len(used)}:{call_id}".encode()).hexdigest()[:9]
    used.add(call_id)
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call["name"])[:64] or "unnamed"
    return {**call, "id": call_id, "name": name, "arguments": _arguments(call["arguments"])}


def _follow_new_ids(blocks: list[Block], originals: list[ToolCall]) -> list[Block]:
    """OpenRouter finds the signature for one of Gemini's calls by the call's id, in `reasoning_details`."""
    # Reversed, so that an id which two calls share stands for the first.
    pairs = reversed(list(zip(originals, calls_of(blocks), strict=True)))
    new_ids = {original["id"]: call["id"] for original, call in pairs}
    if all(old == new for old, new in new_ids.items()):
        return blocks
    followed = []
    for block in blocks:
        if block["type"] == "reasoning" and "reasoning_details" in (state := state_of(block)):
            for detail in state["reasoning_details"]:
                if isinstance(detail, dict) and isinstance(detail.get("id"), str):
                    detail["id"] = new_ids.get(detail["id"], detail["id"])
            block = {**block, "state": json.dumps(state)}
        followed.append(block)
    return followed


def _arguments(text: str) -> str:
    try:
        parsed = parse_object(text)
    except ValueError:
        return "{}"
    try:
        return text if json.loads(text) == parsed else dumps(parsed)
    except ValueError:
        return dumps(parsed)


def _result(result: ToolResult, call: ToolCall) -> ToolResult:
    text = result["text"] if result["text"].strip() else "(no output)"
    return {**result, "id": call["id"], "name": call["name"], "text": text}


def inline_text_file(block: Block) -> Block:
    if block["type"] == "file" and block["media_type"].startswith("text/"):
        note = f" note={dumps(block['note'])}" if "note" in block else ""
        return text_block(f"\n<file name={dumps(block['name'])}{note}>\n{block['data'].decode()}\n</file>\n")
    return block


def state_of(block: Block) -> Any:
    """The provider's opaque state on a block. The engine leaves it on only for the model that wrote it."""
    state = block.get("state")
    return json.loads(state) if isinstance(state, str) else {}


def state_under(block: Block, *keys: str) -> dict[str, Any]:
    """Only these keys of it, since the same model may have written it through another protocol."""
    return {key: value for key, value in state_of(block).items() if key in keys}


def pdfs_in(message: PromptMessage) -> list[File]:
    return [block for block in message.blocks if block["type"] == "file" and block["media_type"] == "application/pdf"]


def only_text(message: PromptMessage) -> str | None:
    return None if any(block["type"] == "file" for block in message.blocks) else text_of(message.blocks)


def data_url(file: File) -> str:
    return f"data:{file['media_type']};base64,{placeholder(file)}"
