"""OpenAI's Chat Completions, as the many servers that imitate it really speak it."""

import json
from collections.abc import Iterator
from typing import Any

from agentkit.blocks import Block, ToolCall, calls_of, text_block, text_of
from agentkit.exceptions import ModelError
from agentkit.providers import errors, history, references, reply_limits
from agentkit.providers.anthropic import cache_mark
from agentkit.providers.finishes import Ending, meaning_of
from agentkit.providers.protocol import Channel, Protocol
from agentkit.providers.types import PromptMessage, Provider, Request, Usage, token_count
from agentkit.text import dumps

_UNREAD = "\n[The PDF {} was attached here, but you cannot read PDFs. Say so if it matters.]\n"
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class OpenAIChat(Protocol):
    path = "/chat/completions"

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._texts: dict[Channel, list[str]] = {"text": [], "reasoning": []}
        self._state: dict[str, Any] = {}
        self._calls: list[ToolCall] = []
        self._call_at: dict[int | None, ToolCall] = {}
        self._ending = Ending()

    def render_request(self, request: Request) -> dict[str, Any]:
        quirks = self.provider.quirks
        if "no-pdf" in quirks and request.messages:
            _refuse_pdfs(request.messages[-1], self.provider)
        messages = [{"role": "system", "content": request.instructions}] if request.instructions else []
        messages += history.rendered(request.messages, self.provider, self._render_message)
        if "claude-cache-control" in quirks and "no-cache-control" not in quirks and "claude" in request.model:
            # One mark for what all conversations share, and one for this conversation so far.
            for index in {0, len(messages) - 1} if request.instructions else {-1}:
                messages[index] = _marked(messages[index], cache_mark(request))
        body: dict[str, Any] = {"model": request.model, "messages": messages}
        if tools := request.tools:
            if "inline-refs" in quirks:
                tools = [{**tool, "parameters": references.inlined(tool["parameters"])} for tool in tools]
            body["tools"] = [{"type": "function", "function": tool} for tool in tools]
        if request.max_tokens:
            name = "max_completion_tokens" if "max-completion-tokens" in quirks else "max_tokens"
            body[name] = reply_limits.least(request)
        if self.provider.stream:
            body["stream"] = True
            if "no-stream-options" not in quirks:
                body["stream_options"] = {"include_usage": True}
        return {**request.settings, **body}

    def _render_message(self, message: PromptMessage) -> Iterator[dict[str, Any]]:
        if message.role == "user":
            yield self._render_user(message)
        elif message.role == "assistant":
            yield self._render_assistant(message)
        for block in message.blocks:
            if block["type"] == "tool_result":
                yield {"role": "tool", "tool_call_id": block["id"], "content": block["text"]}

    def _render_user(self, message: PromptMessage) -> dict[str, Any]:
        if "no-pdf" in self.provider.quirks and (pdfs := history.pdfs_in(message)):
            blocks = [text_block(_UNREAD.format(dumps(b["name"]))) if b in pdfs else b for b in message.blocks]
            message = PromptMessage("user", blocks)
        content = history.only_text(message) or [_render_part(block, self.provider) for block in message.blocks]
        return {"role": "user", "content": content}

    def _render_assistant(self, message: PromptMessage) -> dict[str, Any]:
        rendered: dict[str, Any] = {"role": "assistant", "content": text_of(message.blocks) or None}
        for block in message.blocks:
            if block["type"] == "reasoning":
                rendered.update(history.state_under(block, "reasoning_content", "reasoning_details", "extra_content"))
        if calls := calls_of(message.blocks):
            rendered["tool_calls"] = [
                {
                    "id": call["id"],
                    "type": "function",
                    "function": {"name": call["name"], "arguments": call["arguments"]},
                    **history.state_under(call, "extra_content"),
                }
                for call in calls
            ]
            if "reasoning-content" in self.provider.quirks:
                rendered.setdefault("reasoning_content", "")
            if "thought-signature" in self.provider.quirks and "extra_content" not in rendered:
                rendered["tool_calls"][0].setdefault("extra_content", _NO_SIGNATURE)
        return rendered

    def parse_body(self, body: dict[str, Any]) -> None:
        choice = body["choices"][0]
        # A filtered or failed reply may have no message at all.
        is_normal = meaning_of(choice.get("finish_reason")) in ("stop", "absent")
        self._parse(body, choice, choice["message"] if is_normal else choice.get("message") or {}, streamed=False)

    def parse_event(self, event: dict[str, Any]) -> None:
        choice = (event.get("choices") or [{}])[0]
        self._parse(event, choice, choice.get("delta") or {}, streamed=True)

    def _parse(self, body: dict[str, Any], choice: dict[str, Any], message: dict[str, Any], *, streamed: bool) -> None:
        errors.raise_if_error(choice)
        self.reply.id = body.get("id") or self.reply.id
        if usage := body.get("usage") or (body.get("x_groq") or {}).get("usage"):
            self.reply.usage = _parse_usage(usage)
            if "reports-cost" in self.provider.quirks:
                self.reply.billing.note_cost(usage)
        self.reply.billing.note_tier(body)
        self._ending.note(choice.get("finish_reason"))
        self._ending.note_detail(choice.get("native_finish_reason"))

        self._add("reasoning", message.get("reasoning_content") or message.get("reasoning"))
        self._parse_content("text", message.get("content"))
        self._add("text", message.get("refusal"))
        if message.get("refusal"):
            self._ending.note("refusal")
        self._parse_state(message, streamed=streamed)
        for call in message.get("tool_calls") or ():
            self._parse_call(call, streamed=streamed)

    def _add(self, channel: Channel, text: object) -> None:
        if text and isinstance(text, str):
            self._texts[channel].append(text)
            self.emit(channel, text)

    def _parse_content(self, channel: Channel, content: Any) -> None:
        for part in content if isinstance(content, list) else [content]:
            if not isinstance(part, dict):
                self._add(channel, part)
            elif part.get("type") in ("thinking", "reasoning"):
                self._parse_content("reasoning", part.get("thinking") or part.get("summary"))
            else:
                self._add(channel, part.get("text"))

    def _parse_state(self, message: dict[str, Any], *, streamed: bool) -> None:
        if isinstance(message.get("reasoning_content"), str):
            self._state["reasoning_content"] = self._state.get("reasoning_content", "") + message["reasoning_content"]
        if message.get("extra_content"):
            self._state["extra_content"] = message["extra_content"]
        for fragment in message.get("reasoning_details") or ():
            details = self._state.setdefault("reasoning_details", [])
            if streamed and details and _continues(details[-1], fragment):
                for key, value in fragment.items():
                    if value:
                        details[-1][key] = (details[-1].get(key) or "") + value if key in ("text", "summary") else value
            else:
                details.append(fragment)

    def _parse_call(self, fragment: dict[str, Any], *, streamed: bool) -> None:
        function = fragment.get("function") or {}
        index = fragment.get("index")
        call_id = fragment.get("id") or ""
        name = function.get("name") or ""
        call = self._call_at.get(index) if streamed else None
        # Some servers give no index, or the same one to every call: then a name or a new id starts the next.
        if call is None or (name and call["name"] and (call_id not in ("", call["id"]) or _is_whole(call, function))):
            call = self._call_at[index] = {"type": "tool_call", "id": "", "name": "", "arguments": ""}
            self._calls.append(call)
        call["id"] = call["id"] or str(call_id)
        call["name"] = call["name"] or str(name)
        arguments = function.get("arguments") or ""
        call["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)
        if fragment.get("extra_content"):
            call["state"] = json.dumps({"extra_content": fragment["extra_content"]})

    def close(self) -> None:
        reasoning = "".join(self._texts["reasoning"])
        text = "".join(self._texts["text"])
        if self._state:
            self.reply.blocks.append({"type": "reasoning", "text": reasoning, "state": json.dumps(self._state)})
        elif reasoning:
            self.reply.blocks.append({"type": "reasoning", "text": reasoning})
        if text:
            self.reply.blocks.append(text_block(text))
        self.reply.blocks.extend(self._calls)
        self.reply.finish = self._ending.judge(self.reply.blocks, self.provider)


def _is_whole(call: ToolCall, following: dict[str, Any]) -> bool:
    """Whether a call's arguments are complete, so that `following` can only be another call."""
    try:
        json.loads(call["arguments"])
    except ValueError:
        return bool(following["name"] != call["name"])
    return bool(following.get("arguments") or following["name"] != call["name"])


def _continues(detail: dict[str, Any], fragment: dict[str, Any]) -> bool:
    same = all(detail.get(key) == fragment.get(key) for key in ("type", "index"))
    return same and "data" not in fragment and not (detail.get("signature") and fragment.get("text"))


def _render_part(block: Block, provider: Provider) -> dict[str, Any]:
    if block["type"] != "file":
        return {"type": "text", "text": text_of([block])}
    url = history.data_url(block)
    if block["media_type"].startswith("image/") or "pdf-as-image-url" in provider.quirks:
        return {"type": "image_url", "image_url": {"url": url}}
    if "pdf-as-document-url" in provider.quirks:
        return {"type": "document_url", "document_url": url, "document_name": block["name"]}
    return {"type": "file", "file": {"filename": block["name"], "file_data": url}}


def _refuse_pdfs(newest: PromptMessage, provider: Provider) -> None:
    """An answer to a question about a file that the model never saw would be a guess."""
    if pdfs := history.pdfs_in(newest):
        raise ModelError(
            f"Provider {provider.alias!r} takes no PDF, so {pdfs[0]['name']!r} was not sent. "
            "Send its text instead, or add a model that reads PDFs to the agent's fallback_models.",
            code="unsupported_file",
        )


def _marked(message: dict[str, Any], mark: dict[str, Any]) -> dict[str, Any]:
    """A copy, with the mark on its last text. OpenRouter takes one on no other kind of part."""
    content = message["content"]
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())
    if not (texts := [index for index, part in enumerate(parts) if part["type"] == "text"]):
        return message
    parts[texts[-1]] = parts[texts[-1]] | mark
    return {**message, "content": parts}


def _parse_usage(usage: dict[str, Any]) -> Usage:
    prompt = token_count(usage, "prompt_tokens")
    completion = token_count(usage, "completion_tokens")
    # Gemini leaves its thinking out of the completion, but bills it and counts it in the total.
    unlisted = max(token_count(usage, "total_tokens") - prompt - completion, 0)
    return Usage(
        input_tokens=prompt,
        output_tokens=completion + unlisted,
        cached_input_tokens=token_count(usage, "prompt_tokens_details", "cached_tokens")
        or token_count(usage, "prompt_cache_hit_tokens"),
        cache_write_tokens=token_count(usage, "prompt_tokens_details", "cache_write_tokens"),
        reasoning_tokens=token_count(usage, "completion_tokens_details", "reasoning_tokens") or unlisted,
    )
