"""The typed blocks of a message's content.

`state` is what a provider wants back unread (signatures, encrypted reasoning). It and `arguments` are
JSON *text*, because a database may reorder the keys and rewrite the numbers of anything it can parse.
"""

import json
from collections.abc import Iterable
from typing import Any, Literal, NotRequired, TypedDict


class Text(TypedDict):
    type: Literal["text"]
    text: str
    state: NotRequired[str]


class Reasoning(TypedDict):
    type: Literal["reasoning"]
    text: str
    state: NotRequired[str]


class ToolCall(TypedDict):
    type: Literal["tool_call"]
    id: str  # the provider's, so it may be empty or repeated
    name: str
    arguments: str
    execution: NotRequired[str]
    private: NotRequired[bool]
    state: NotRequired[str]


class ToolResult(TypedDict):
    type: Literal["tool_result"]
    id: str
    name: str
    text: str
    is_error: bool


class Original(TypedDict):
    media_type: str
    size: int


class File(TypedDict):
    """`media_type` and `size` are those of what the model is given."""

    type: Literal["file"]
    id: str
    name: str
    media_type: str
    size: int
    note: NotRequired[str]  # what the model is told beside a text file, such as the code page that was assumed
    part: NotRequired[tuple[int, int]]  # the bytes of a text file that a summariser is given, never stored
    original: NotRequired[Original]  # the file as it came, where that differs
    assumed_encoding: NotRequired[str]
    data: NotRequired[bytes]  # loaded for a request, never stored


Block = Text | Reasoning | ToolCall | ToolResult | File


def text_block(text: str) -> Text:
    return {"type": "text", "text": text}


def text_of(blocks: Iterable[Block]) -> str:
    return "".join(block["text"] for block in blocks if block["type"] == "text" or block["type"] == "tool_result")


def reasoning_of(blocks: Iterable[Block]) -> str:
    return "".join(block["text"] for block in blocks if block["type"] == "reasoning")


def calls_of(blocks: Iterable[Block]) -> list[ToolCall]:
    return [block for block in blocks if block["type"] == "tool_call"]


def size_of(blocks: Iterable[Block]) -> int:
    """About how many bytes these add to a prompt. A picture or a PDF counts as the text that would cost as much."""
    size = 0
    for block in blocks:
        size += len(json.dumps(block, ensure_ascii=False).encode())
        if block["type"] == "file":
            start, stop = block.get("part", (0, block["size"]))
            size += stop - start if block["media_type"].startswith("text/") else 5000 + block["size"] // 100
    return size


class ToolSpec(TypedDict):
    name: str
    description: str
    parameters: dict[str, Any]
