"""The three protocols from a provider's side: strict about what it is sent, and written apart from agentkit's own."""

import json
import re
from dataclasses import dataclass, field


class Rejected(Exception):
    pass


def require(condition, complaint):
    if not condition:
        raise Rejected(complaint)


def _joined(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


@dataclass
class Prompt:
    """A request, as (role, text) pairs. Roles: user, assistant, call, result."""

    protocol: str
    body: dict
    headers: dict
    path: str
    system: str = ""
    items: list = field(default_factory=list)
    tools: list = field(default_factory=list)

    def __post_init__(self):
        self._open = []
        self._ids = set()
        require("\\ud800" not in json.dumps(self.body).replace("\\\\", ""), "a lone surrogate")
        getattr(self, f"_read_{self.protocol}")()
        require(not self._open, f"calls without a result: {self._open}")
        require(self.items and self.items[-1][0] in ("user", "result"), "the last message must not be the assistant's")
        require(self.body.get("tools") != [], "an empty list of tools")
        for name in self.tools:
            self._name(name)

    def texts(self, role):
        return [text for each, text in self.items if each == role]

    @property
    def results(self):
        """Those since the user last spoke."""
        asked = max(index for index, (role, _) in enumerate(self.items) if role == "user")
        return [text for role, text in self.items[asked:] if role == "result"]

    def _name(self, name):
        require(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), f"bad tool name {name!r}")

    def _say(self, role, content):
        parts = [{"text": content}] if isinstance(content, str) else content
        require(parts, "an empty message")
        for part in parts:
            require(not self._open, f"a message between calls and their results: {self._open}")
            text = part.get("text", f"<{part.get('type')}>")
            require(text.strip(), "an empty message")
            self.items.append((role, text))

    def _call(self, call_id, name, arguments):
        self._name(name)
        require(re.fullmatch(r"[A-Za-z0-9_-]{1,40}", call_id) and call_id not in self._ids, f"bad id {call_id!r}")
        try:
            require(isinstance(json.loads(arguments), dict), "arguments must be an object")
        except ValueError:
            raise Rejected("arguments must be JSON") from None
        self._ids.add(call_id)
        self._open.append(call_id)
        self.items.append(("call", f"{name} {arguments}"))

    def _result(self, call_id, text):
        require(self._open[:1] == [call_id], f"a result without its call: {call_id!r}")
        require(text, "an empty result")
        self._open.pop(0)
        self.items.append(("result", text))

    def _read_chat(self):
        self.tools = [tool["function"]["name"] for tool in self.body.get("tools", [])]
        for message in self.body["messages"]:
            if message["role"] == "system":
                require(not self.items, "a late system message")
                self.system = _joined(message["content"])
            elif message["role"] == "tool":
                self._result(message["tool_call_id"], _joined(message["content"]))
            else:
                require(not self._open, "a message between calls and their results")
                if message["content"] is not None or not message.get("tool_calls"):
                    self._say(message["role"], message["content"])
                for call in message.get("tool_calls", []):
                    self._call(call["id"], call["function"]["name"], call["function"]["arguments"])

    def _read_responses(self):
        self.system = self.body.get("instructions", "")
        self.tools = [t["name"] for t in self.body.get("tools", [])]
        for item, following in zip(self.body["input"], [*self.body["input"][1:], {}], strict=True):
            if item.get("type") == "function_call":
                self._call(item["call_id"], item["name"], item["arguments"])
            elif item.get("type") == "function_call_output":
                self._result(item["call_id"], item["output"])
            elif item.get("type") == "reasoning":
                require(item.get("encrypted_content") or item.get("content"), "nothing is stored under that id")
                require(following.get("type") in ("message", "function_call", "reasoning"), "orphaned reasoning")
            elif item["role"] == "developer":
                require(not self.items, "a late developer message")
                self.system = item["content"]
            else:
                self._say(item["role"], item["content"])

    def _read_anthropic(self):
        require(self.body.get("max_tokens") and self.headers.get("anthropic-version"), "max_tokens and a version")
        budget = self.body.get("thinking", {}).get("budget_tokens", 0)
        require(self.body["max_tokens"] > budget, "max_tokens must be greater than thinking.budget_tokens")
        self.system = _joined(self.body.get("system", []))
        self.tools = [tool["name"] for tool in self.body.get("tools", [])]
        for message in self.body["messages"]:
            require(message["content"], "an empty message")
            for part in message["content"]:
                if part["type"] == "tool_use":
                    self._call(part["id"], part["name"], json.dumps(part["input"]))
                elif part["type"] == "tool_result":
                    self._result(part["tool_use_id"], part["content"])
                elif part["type"] in ("thinking", "redacted_thinking"):
                    require(part.get("signature") or part.get("data"), "unsigned thinking")
                else:
                    self._say(message["role"], [part])
            require(message["role"] == "assistant" or not self._open, "results missing from the next message")


def chat_body(reply):
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}} for c in reply.calls
    ]
    message = {"role": "assistant", "content": reply.text or None, **({"tool_calls": calls} if calls else {})}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.finish == "refusal":
        message |= {"content": None, "refusal": reply.text}
    finish = {"length": "length", "filter": "content_filter"}.get(reply.finish, "tool_calls" if calls else "stop")
    finish = reply.reason or finish
    usage = reply.usage and {"prompt_tokens": reply.usage[0], "completion_tokens": reply.usage[1]}
    return {"id": "reply-1", "choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def chat_events(reply):
    body = chat_body(reply)
    message = body["choices"][0]["message"]
    deltas = [{"reasoning_content": reply.reasoning}] if reply.reasoning else []
    deltas += [{"refusal" if reply.finish == "refusal" else "content": piece} for piece in reply.pieces]
    for index, call in enumerate(message.get("tool_calls", [])):
        arguments = call["function"]["arguments"]
        deltas.append({"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": a}}]} for a in (arguments[:3], arguments[3:])
        ]
    yield from ({"id": body["id"], "choices": [{"delta": delta}]} for delta in deltas)
    yield {"choices": [{"delta": {}, "finish_reason": body["choices"][0]["finish_reason"]}]}
    yield {"choices": [], "usage": body["usage"]}
    yield "[DONE]"


def responses_body(reply):
    output = []
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        output.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "SEALED"})
    if reply.text:
        kind, key = ("refusal", "refusal") if reply.finish == "refusal" else ("output_text", "text")
        output.append(
            {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": kind, key: reply.text}]}
        )
    for call in reply.calls:
        output.append(
            {"type": "function_call", "id": "fc_1", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        )
    reason = {"length": "max_output_tokens", "filter": "content_filter"}.get(reply.finish)
    return {
        "id": "reply-1",
        "status": reply.reason or ("incomplete" if reason else "completed"),
        "incomplete_details": reason and {"reason": reason},
        "output": output,
        "usage": reply.usage and {"input_tokens": reply.usage[0], "output_tokens": reply.usage[1]},
    }


def responses_events(reply):
    body = responses_body(reply)
    if reply.reasoning:
        yield {"type": "response.reasoning_summary_text.delta", "delta": reply.reasoning}
    yield from ({"type": "response.output_text.delta", "delta": piece} for piece in reply.pieces)
    for index, item in enumerate(body["output"]):
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.incomplete" if body["incomplete_details"] else "response.completed", "response": body}


def anthropic_body(reply):
    content = [{"type": "thinking", "thinking": reply.reasoning, "signature": "SEALED"}] if reply.reasoning else []
    content += [{"type": "text", "text": reply.text}] if reply.text else []
    for call in reply.calls:
        arguments = {} if reply.finish == "length" else json.loads(call.arguments)
        content.append({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments})
    stop = {"length": "max_tokens", "refusal": "refusal", "filter": "refusal"}.get(reply.finish, "end_turn")
    stop = reply.reason or stop
    usage = reply.usage and {"input_tokens": reply.usage[0], "output_tokens": reply.usage[1]}
    return {"id": "reply-1", "type": "message", "content": content, "stop_reason": stop, "usage": usage}


def anthropic_events(reply):
    body = anthropic_body(reply)
    calls = iter(reply.calls)
    yield {"type": "message_start", "message": {"id": body["id"], "usage": {**body["usage"], "output_tokens": 1}}}
    for index, part in enumerate(body["content"]):
        if part["type"] == "tool_use":
            arguments = next(calls).arguments
            start = {**part, "input": {}}
            deltas = [{"partial_json": arguments[:3]}, {"partial_json": arguments[3:]}]
        elif part["type"] == "text":
            start = {**part, "text": ""}
            deltas = [{"text": piece} for piece in reply.pieces]
        else:
            start = {**part, "thinking": "", "signature": ""}
            deltas = [{key: part[key]} for key in ("thinking", "signature")]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": body["stop_reason"]},
        "usage": {"output_tokens": reply.usage[1]},
    }
    yield {"type": "message_stop"}
