"""Stored messages, as each client would hold them had it watched them arrive.

A turn's answer is put through the live encoder, so its ids are those that a rejoined stream will send.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from agentkit.models import Turn
from agentkit.streaming.encoders.ag_ui import AGUIEncoder
from agentkit.streaming.encoders.ai_sdk import NEWEST, AISDKEncoder
from agentkit.streaming.encoders.base import Chunk, LinkTo
from agentkit.streaming.events import Event


@dataclass(frozen=True)
class Said:
    """What the user sent, what the project added, or what staff replied."""

    id: str
    role: str
    blocks: list[dict[str, Any]]
    turn: Turn | None
    author: str | None = None

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.blocks if block["type"] == "text")

    @property
    def files(self) -> list[dict[str, Any]]:
        return [block for block in self.blocks if block["type"] == "file"]


@dataclass(frozen=True)
class Answer:
    """All that the agent has said and done in one turn."""

    turn: Turn
    events: list[Event]


Entry = Said | Answer


def _metadata(entry: Entry) -> Chunk:
    if entry.turn:
        return {"metadata": {"turn": entry.turn.pk, "status": entry.turn.status}}
    if isinstance(entry, Said) and entry.author is not None:
        return {"metadata": {"author": entry.author}}
    return {}


def render_ai_sdk(entry: Entry, link_to: LinkTo) -> Iterator[Chunk]:
    if isinstance(entry, Answer):
        parts = _ai_sdk_parts(AISDKEncoder(entry.turn.pk, NEWEST, link_to).up_to_date(entry.events))
        yield {"id": entry.turn.pk, "role": "assistant", "parts": parts, **_metadata(entry)}
        return
    parts = [{"type": "text", "text": entry.text}] if entry.text else []
    for file in entry.files:
        url = link_to(file["id"])
        parts.append({"type": "file", "mediaType": file["media_type"], "filename": file["name"], "url": url})
    yield {"id": entry.id, "role": entry.role, "parts": parts, **_metadata(entry)}


def _ai_sdk_parts(chunks: Iterable[Chunk]) -> list[Chunk]:
    """What the SDK's client makes of a stream. A chunk changes the part that has its id, or else adds one."""
    parts: dict[object, Chunk] = {}
    for index, chunk in enumerate(chunks):
        kind, _, detail = chunk["type"].partition("-")
        if chunk["type"] == "start-step":
            parts[index] = {"type": "step-start"}
        elif kind in ("file", "source"):
            parts[index] = chunk
        elif detail == "delta":
            part = parts.setdefault((kind, chunk["id"]), {"type": kind, "text": "", "state": "done"})
            part["text"] += chunk["delta"]
        elif kind == "tool":
            part = parts.setdefault(chunk["toolCallId"], {})
            part |= {name: value for name, value in chunk.items() if name not in ("type", "toolName")}
            part["state"] = detail
            if "toolName" in chunk:
                part["type"] = f"tool-{chunk['toolName']}"
        elif kind == "data" and not chunk.get("transient"):
            parts[chunk["type"], chunk.get("id")] = chunk
    return list(parts.values())


def render_ag_ui(entry: Entry, link_to: LinkTo) -> Iterator[Chunk]:
    if isinstance(entry, Answer):
        encoder = AGUIEncoder(entry.turn.pk, {}, [], [], link_to, is_before_1=False)
        for _ in encoder.up_to_date(entry.events):
            pass  # it keeps the messages that its chunks make, for its snapshots
        yield from (message | _metadata(entry) for message in encoder.messages)
        return
    content: str | list[Chunk] = entry.text
    if entry.files:
        text = [{"type": "text", "text": entry.text}] if entry.text else []
        content = [*text, *(_ag_ui_file(file, link_to) for file in entry.files)]
    name = {"name": entry.author} if entry.author else {}
    yield {"id": entry.id, "role": entry.role, "content": content, **name, **_metadata(entry)}


def _ag_ui_file(file: dict[str, Any], link_to: LinkTo) -> Chunk:
    return {
        "type": "image" if file["media_type"].startswith("image/") else "document",
        "source": {"type": "url", "value": link_to(file["id"]), "mimeType": file["media_type"]},
        "metadata": {"filename": file["name"]},
    }
