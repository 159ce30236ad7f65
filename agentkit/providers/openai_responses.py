"""OpenAI's Responses API, used statelessly: our rows are the history, so nothing is stored there."""

import json
from collections.abc import Iterator
from typing import Any

from agentkit.blocks import Block, text_of
from agentkit.providers import errors, gpt, history
from agentkit.providers.finishes import Ending, meaning_of
from agentkit.providers.protocol import Channel, Protocol
from agentkit.providers.types import PromptMessage, Request, Usage, token_count

_CHANNELS: dict[str, Channel] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
}


class OpenAIResponses(Protocol):
    path = "/responses"

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._finished_items: list[tuple[int, dict[str, Any]]] = []
        self._ending = Ending()

    def render_request(self, request: Request) -> dict[str, Any]:
        items = history.rendered(request.messages, self.provider, _render_items)
        body: dict[str, Any] = {"model": request.model, "input": items}
        if request.instructions and gpt.caches_instructions(request.model):
            body["instructions"] = request.instructions
        elif request.instructions:
            items.insert(0, {"role": "developer", "content": request.instructions})
        if request.tools:
            body["tools"] = [{"type": "function", **tool, "strict": False} for tool in request.tools]
        if request.max_tokens:
            body["max_output_tokens"] = request.max_tokens
        if self.provider.stream:
            body["stream"] = True
        defaults: dict[str, Any] = {"store": False}
        if "ask-encrypted-reasoning" in self.provider.quirks and gpt.may_reason(request.model):
            defaults["include"] = ["reasoning.encrypted_content"]
        return {**defaults, **request.settings, **body}

    def parse_event(self, event: dict[str, Any]) -> None:
        kind = event.get("type", "")
        if kind in _CHANNELS:
            self.emit(_CHANNELS[kind], event.get("delta") or "")
        elif kind == "response.output_item.done":
            self._finished_items.append((event.get("output_index") or 0, event["item"]))
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            # The last event's output may be empty, or lack an item's encrypted content.
            items = [item for _, item in sorted(self._finished_items, key=lambda each: each[0])]
            output = event["response"].get("output") or []
            status = event["response"].get("status") or kind.removeprefix("response.")
            self.parse_body({**event["response"], "status": status, "output": max(items, output, key=len)})

    def parse_body(self, body: dict[str, Any]) -> None:
        if body.get("error") or body.get("status") in ("failed", "cancelled", "queued", "in_progress"):
            errors.raise_if_error({"error": body.get("error") or {"message": f"The response is {body['status']}."}})
        self.reply.id = body.get("id") or ""
        self.reply.blocks = [block for item in body["output"] if (block := _parse_item(item))]
        if usage := body.get("usage"):
            self.reply.usage = _parse_usage(usage)
            if "reports-cost" in self.provider.quirks:
                self.reply.billing.note_cost(usage)
        self.reply.billing.note_tier(body)
        parts = [part for item in body["output"] if item.get("type") == "message" for part in _parts(item)]
        if any(part.get("type") == "refusal" for part in parts):
            self._ending.note("refusal")
        reason = (body.get("incomplete_details") or {}).get("reason")
        if body.get("status") == "incomplete" and meaning_of(reason) in ("malformed", "broken"):
            self._ending.note(reason)
        else:
            self._ending.note(body.get("status") or "completed")
            self._ending.note_detail(reason)

    def close(self) -> None:
        self.reply.finish = self._ending.judge(self.reply.blocks, self.provider)


def _render_items(message: PromptMessage) -> Iterator[dict[str, Any]]:
    if message.role == "user":
        yield {"role": "user", "content": history.only_text(message) or list(map(_render_part, message.blocks))}
        return
    blocks = list(message.blocks)
    while blocks[-1]["type"] == "reasoning":  # refused without the item that followed it
        blocks.pop()
    reasoned = called = False
    later = []
    for block in blocks:
        state = _state_of(block)
        reasoned |= block["type"] == "reasoning" and bool(state)
        called |= block["type"] == "tool_call"
        if not reasoned:  # an item's id makes OpenAI look for the reasoning before it
            state.pop("id", None)
        item = _render_item(block, state)
        # DeepSeek refuses a message between a call and its result.
        if item and called and block["type"] != "text":
            later.append(item)
        elif item:
            yield item
    yield from later


def _state_of(block: Block) -> dict[str, Any]:
    if block["type"] != "reasoning":
        return history.state_under(block, "id", "phase")
    item: dict[str, Any] = history.state_of(block)
    return item if item.get("type") == "reasoning" else {}


def _render_item(block: Block, state: dict[str, Any]) -> dict[str, Any]:
    if block["type"] == "text":
        content = [{"type": "output_text", "text": block["text"], "annotations": []}]
        return {"type": "message", "role": "assistant", "status": "completed", "content": content, **state}
    if block["type"] == "tool_call":
        call = {"call_id": block["id"], "name": block["name"], "arguments": block["arguments"]}
        return {"type": "function_call", **call, **state}
    if block["type"] == "tool_result":
        return {"type": "function_call_output", "call_id": block["id"], "output": block["text"]}
    return state


def _render_part(block: Block) -> dict[str, Any]:
    if block["type"] != "file":
        return {"type": "input_text", "text": text_of([block])}
    if block["media_type"].startswith("image/"):
        return {"type": "input_image", "image_url": history.data_url(block), "detail": "auto"}
    return {"type": "input_file", "filename": block["name"], "file_data": history.data_url(block)}


def _parts(item: dict[str, Any]) -> list[dict[str, Any]]:
    content = item.get("content") or []
    return [*(item.get("summary") or []), *([{"text": content}] if isinstance(content, str) else content)]


def _parse_item(item: dict[str, Any]) -> Block | None:
    text = "".join(part.get("text") or part.get("refusal") or "" for part in _parts(item))
    state = json.dumps({key: item[key] for key in ("id", "phase") if item.get(key)})
    match item.get("type"):
        case "message":
            return {"type": "text", "text": text, "state": state}
        case "function_call":
            arguments = item.get("arguments") or ""
            return {
                "type": "tool_call",
                "id": str(item.get("call_id") or ""),
                "name": str(item.get("name") or ""),
                "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
                "state": state,
            }
        case "reasoning" if item.get("encrypted_content") or item.get("content"):
            return {"type": "reasoning", "text": text, "state": json.dumps(item)}
        case "reasoning":  # only an id, which a provider that stored nothing would refuse
            return {"type": "reasoning", "text": text}
    return None


def _parse_usage(usage: dict[str, Any]) -> Usage:
    return Usage(
        input_tokens=token_count(usage, "input_tokens"),
        output_tokens=token_count(usage, "output_tokens"),
        cached_input_tokens=token_count(usage, "input_tokens_details", "cached_tokens"),
        cache_write_tokens=token_count(usage, "input_tokens_details", "cache_write_tokens"),
        reasoning_tokens=token_count(usage, "output_tokens_details", "reasoning_tokens"),
    )
