"""Anthropic's Messages API."""

import json
from typing import Any

from agentkit.blocks import Block, text_block
from agentkit.providers import history, reply_limits
from agentkit.providers.body import placeholder
from agentkit.providers.finishes import Ending
from agentkit.providers.protocol import Protocol
from agentkit.providers.types import PromptMessage, Request, Usage, token_count

VERSION = "2023-06-01"

_THINKING = ("thinking", "redacted_thinking")


class Anthropic(Protocol):
    path = "/messages"

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._content: dict[int, dict[str, Any]] = {}
        self._usage: dict[str, Any] = {}
        self._ending = Ending()

    def render_headers(self) -> dict[str, str]:
        key = self.provider.api_key
        return {"anthropic-version": VERSION, **({"x-api-key": key} if key else {})}

    def render_request(self, request: Request) -> dict[str, Any]:
        messages: list[dict[str, Any]] = []
        for role, part in history.rendered(request.messages, self.provider, _render_parts):
            if not messages or messages[-1]["role"] != role:
                messages.append({"role": role, "content": []})
            messages[-1]["content"].append(part)

        options = dict(request.settings)
        thinking = options.get("thinking") or {}
        if thinking.get("type") == "enabled" and _continues_without_thinking(messages):
            del options["thinking"]
        max_tokens = reply_limits.preferred(request)
        body: dict[str, Any] = {**options, "model": request.model, "max_tokens": max_tokens, "messages": messages}
        if request.instructions:
            body["system"] = [{"type": "text", "text": request.instructions}]
        if request.tools:
            body["tools"] = [
                {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
                for tool in request.tools
            ]
        if self.provider.stream:
            body["stream"] = True
        if "no-cache-control" not in self.provider.quirks:
            # One mark for what all conversations share, and one for this conversation so far.
            for marked in (body.get("system") or body.get("tools"), messages[-1]["content"]):
                if marked and marked[-1].get("type") not in _THINKING:
                    marked[-1] = marked[-1] | cache_mark(request)
        return body

    def parse_body(self, body: dict[str, Any]) -> None:
        self._content = dict(enumerate(body["content"]))
        self._parse_envelope(body, body.get("usage"))

    def parse_event(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            case "message_start":
                self._parse_envelope(event["message"], event["message"].get("usage"))
            case "message_delta":
                self._parse_envelope(event.get("delta") or {}, event.get("usage"))
            case "content_block_start":
                block = self._content[event["index"]] = event["content_block"]
                self._emit(block)
            case "content_block_delta":
                block = self._content[event["index"]]
                delta = event["delta"]
                for key in delta.keys() & {"text", "thinking", "signature", "partial_json"}:
                    block[key] = (block.get(key) or "") + delta[key]
                self._emit(delta)

    def _emit(self, part: dict[str, Any]) -> None:
        if part.get("text"):
            self.emit("text", part["text"])
        if part.get("thinking"):
            self.emit("reasoning", part["thinking"])

    def _parse_envelope(self, message: dict[str, Any], usage: dict[str, Any] | None) -> None:
        self.reply.id = message.get("id") or self.reply.id
        self._ending.note(message.get("stop_reason"))
        if usage:
            # Later counts are cumulative, so they replace the earlier ones.
            self._usage.update({key: value for key, value in usage.items() if value is not None})
            self.reply.usage = _parse_usage(self._usage)
            billing = self.reply.billing
            billing.note_tier(usage)
            billing.hour_cache_write_tokens = token_count(self._usage, "cache_creation", "ephemeral_1h_input_tokens")

    def close(self) -> None:
        self.reply.blocks = [block for part in self._content.values() if (block := _parse_block(part))]
        self.reply.finish = self._ending.judge(self.reply.blocks, self.provider)


def cache_mark(request: Request) -> dict[str, Any]:
    """The project's own, if it has one: Claude refuses a mark that lasts an hour after one that lasts less."""
    return {"cache_control": request.settings.get("cache_control") or {"type": "ephemeral"}}


def _continues_without_thinking(messages: list[dict[str, Any]]) -> bool:
    """Whether another model began this run of tool calls. Manual thinking can't be switched on within one."""
    opening = None
    for message in reversed(messages):
        if message["role"] == "assistant":
            opening = message["content"][0]["type"]
        elif message["content"][0]["type"] != "tool_result":
            break
    return opening not in (None, *_THINKING)


def _render_parts(message: PromptMessage) -> list[tuple[str, dict[str, Any]]]:
    role = "assistant" if message.role == "assistant" else "user"
    return [(role, part) for part in map(_render_block, message.blocks) if part]


def _render_block(block: Block) -> dict[str, Any]:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    if block["type"] == "tool_call":
        return {"type": "tool_use", "id": block["id"], "name": block["name"], "input": json.loads(block["arguments"])}
    if block["type"] == "tool_result":
        result = {"tool_use_id": block["id"], "content": block["text"], "is_error": block["is_error"]}
        return {"type": "tool_result", **result}
    if block["type"] == "file":
        source = {"type": "base64", "media_type": block["media_type"], "data": placeholder(block)}
        return {"type": "image" if block["media_type"].startswith("image/") else "document", "source": source}
    state: dict[str, Any] = history.state_of(block)
    return state if state.get("type") in _THINKING else {}  # the same model may have written it by another protocol


def _parse_block(part: dict[str, Any]) -> Block | None:
    match part.get("type"):
        case "text":
            return text_block(part.get("text") or "")
        case "tool_use":
            arguments = part.get("partial_json") or json.dumps(part.get("input") or {}, ensure_ascii=False)
            name = str(part.get("name") or "")
            call_id = str(part.get("id") or "")
            return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
        case "thinking" | "redacted_thinking" if part.get("signature") or part.get("data"):
            return {"type": "reasoning", "text": part.get("thinking") or "", "state": json.dumps(part)}
        case "thinking":  # unsigned, so it would be refused
            return {"type": "reasoning", "text": part.get("thinking") or ""}
    return None


def _parse_usage(usage: dict[str, Any]) -> Usage:
    read = token_count(usage, "cache_read_input_tokens")
    written = token_count(usage, "cache_creation_input_tokens")
    return Usage(
        input_tokens=token_count(usage, "input_tokens") + read + written,
        output_tokens=token_count(usage, "output_tokens"),
        cached_input_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=token_count(usage, "output_tokens_details", "thinking_tokens"),
    )
