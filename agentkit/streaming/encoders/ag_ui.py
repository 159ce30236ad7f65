"""AG-UI 1.0. It takes text back only by a snapshot of all the messages, which is what a reset and a rejoin send.

A history with large files fits in no snapshot. That client gets whole replies, and of those only what it lacks.
"""

from collections.abc import Iterator

from agentkit.definitions.waits import OWNER
from agentkit.streaming.encoders.base import Chunk, ChunkEncoder, LinkTo, data_line
from agentkit.streaming.events import Event
from agentkit.text import as_text, dumps

# The official client fails on an event of over 10 MiB. This leaves room for the turn's own messages.
LONGEST_SNAPSHOT = 8 * 1024 * 1024
# It ends the id of a wait's interrupt, since the same tool call may have had one for its approval.
QUESTION = "-q"


class AGUIEncoder(ChunkEncoder):
    def __init__(
        self,
        turn_id: str,
        run: Chunk,
        earlier: list[Chunk] | None,
        newest: list[Chunk],
        link_to: LinkTo,
        *,
        is_before_1: bool,
    ) -> None:
        """`newest` is the client's history from the user's last message on, and `earlier` the rest, if it was kept.

        They are only ever shown back to that client.
        """
        asked = [each for each in newest[:1] if each.get("role") == "user"]
        answered = newest[len(asked) :]
        history = (earlier or []) + asked
        # Rejoining begins by dropping all that follows the user's message, and would not bring these back.
        has_others = any(_is_stored_elsewhere(each, turn_id) for each in answered)
        super().__init__(can_take_back=earlier is not None and not has_others and _fits_a_snapshot(history))
        self.turn_id = turn_id
        self.run = run
        self.link_to = link_to
        self.is_before_1 = is_before_1
        self.is_rejoining = self.can_take_back and bool(answered)
        self.already_shown = set() if self.can_take_back else _ids_in(answered)
        # A snapshot can't remove reasoning, but it can empty it.
        emptied = [{**each, "content": ""} for each in answered if each.get("role") == "reasoning"]
        self.messages = history + emptied if self.can_take_back else []
        self.replies = 0
        # What the owner has yet to confirm or answer. Until they have, the client refuses to send anything else.
        self.interrupts: dict[str, Chunk] = {}
        self.calls_shown: set[str] = set()

    def opening(self) -> str:
        chunks = [{"type": "RUN_STARTED", **self.run}, *([self._snapshot()] if self.is_rejoining else [])]
        return "".join(map(data_line, chunks))

    def chunks(self, batch: list[Event]) -> Iterator[Chunk]:
        for chunk in super().chunks(batch):
            if chunk.get("messageId", chunk.get("toolCallId")) not in self.already_shown:
                yield chunk

    def _snapshot(self) -> Chunk:
        """A client doesn't post its activities. It keeps them, earlier turns' too, only if a snapshot has none."""
        messages = [each for each in self.messages if each.get("role") != "activity"]
        return {"type": "MESSAGES_SNAPSHOT", "messages": messages}

    def _id(self, channel: str) -> str:
        return f"{self.turn_id}-{self.replies}-{channel}"

    def _find(self, channel: str) -> Chunk | None:
        return next((each for each in reversed(self.messages) if each.get("id") == self._id(channel)), None)

    def _message(self, channel: str) -> Chunk:
        if (message := self._find(channel)) is None:
            role = "assistant" if channel == "text" else "reasoning"
            self.messages.append(message := {"id": self._id(channel), "role": role, "content": ""})
        return message

    def render_pause(self) -> Iterator[Chunk]:
        if self.client_calls:
            for wait in self.client_calls.values():
                if wait["id"] not in self.calls_shown | self.already_shown:  # it is a sub-agent's
                    self.reply: Chunk = {"id": f"{wait['id']}-call", "role": "assistant"}
                    yield from self.on_tool_call(wait)
            pending = {} if self.is_before_1 else {"pendingToolCallIds": list(self.client_calls)}
            outcome: Chunk = {"type": "success", **pending}
        elif self.interrupts:
            outcome = {"type": "interrupt", "interrupts": list(self.interrupts.values())}
        else:
            return
        self.is_finished = True
        yield {"type": "RUN_FINISHED", **self.run, "outcome": outcome}

    def render_start(self, channel: str) -> Iterator[Chunk]:
        if channel == "text":
            yield {"type": "TEXT_MESSAGE_START", "messageId": self._id(channel), "role": "assistant"}
        else:
            yield {"type": "REASONING_START", "messageId": self._id(channel)}
            yield {"type": "REASONING_MESSAGE_START", "messageId": self._id(channel), "role": "reasoning"}

    def render_delta(self, channel: str, text: str) -> Chunk:
        self._message(channel)["content"] += text
        return {"type": f"{channel.upper()}_MESSAGE_CONTENT", "messageId": self._id(channel), "delta": text}

    def render_end(self, channel: str) -> Iterator[Chunk]:
        yield {"type": f"{channel.upper()}_MESSAGE_END", "messageId": self._id(channel)}
        if channel == "reasoning":
            yield {"type": "REASONING_END", "messageId": self._id(channel)}

    def on_reset(self, data: Chunk) -> Iterator[Chunk]:
        if reasoning := self._find("reasoning"):
            reasoning["content"] = ""
        if text := self._find("text"):
            self.messages.remove(text)
        yield self._snapshot()

    def on_message(self, data: Chunk) -> Iterator[Chunk]:
        if data["role"] == "assistant":
            self.reply = self._find("text") or {"id": self._id("text"), "role": "assistant"}
            self.replies += 1
        elif self.can_take_back and not self.messages:  # a client that rejoined with nothing
            self.messages.append({"id": data["id"], "role": "user", "content": data["text"]})
            yield self._snapshot()

    def on_tool_call(self, data: Chunk) -> Iterator[Chunk]:
        self.calls_shown.add(data["id"])
        call = {"toolCallId": data["id"]}
        arguments = dumps(data["arguments"] or {})
        if self.reply not in self.messages:
            self.messages.append(self.reply)
        function = {"name": data["name"], "arguments": arguments}
        self.reply.setdefault("toolCalls", []).append({"id": data["id"], "type": "function", "function": function})
        yield {"type": "TOOL_CALL_START", **call, "toolCallName": data["name"], "parentMessageId": self.reply["id"]}
        yield {"type": "TOOL_CALL_ARGS", **call, "delta": arguments}
        yield {"type": "TOOL_CALL_END", **call}

    def on_tool_result(self, data: Chunk) -> Iterator[Chunk]:
        self.interrupts.pop(data["id"], None)
        content = f"Error: {data['error']['message']}" if data["error"] else as_text(data["result"])
        result = {"role": "tool", "toolCallId": data["id"], "content": content}
        self.messages.append({"id": f"{data['id']}-result", **result})
        yield {"type": "TOOL_CALL_RESULT", "messageId": f"{data['id']}-result", **result}

    def on_tool_output(self, data: Chunk) -> Iterator[Chunk]:
        """As activities, which a client keeps among its messages, since AG-UI has no event for a file or a source."""
        files = [file | {"url": self.link_to(file["id"])} for file in data["files"]]
        for kind, items in (("files", files), ("sources", data["sources"])):
            if items:
                activity = {"activityType": kind, "content": {"toolCallId": data["id"], kind: items}}
                self.messages.append({"id": f"{data['id']}-{kind}", "role": "activity", **activity})
                yield {"type": "ACTIVITY_SNAPSHOT", "messageId": f"{data['id']}-{kind}", **activity}

    def on_approval(self, data: Chunk) -> Iterator[Chunk]:
        self.interrupts.pop(data["id"], None)
        if (data["state"], data["by"]) == ("requested", "owner"):
            self.interrupts[data["id"]] = {
                "id": data["id"],
                "reason": "tool_call",
                "toolCallId": data["id"],
                "responseSchema": {"type": "object", "properties": {"approved": {"type": "boolean"}}},
                **({"expiresAt": data["expires_at"]} if data["expires_at"] else {}),
                **({"message": data["summary"]} if "summary" in data else {}),
            }
        yield {"type": "CUSTOM", "name": "approval", "value": data}

    def on_wait(self, data: Chunk) -> Iterator[Chunk]:
        self.interrupts.pop(data["id"], None)
        if (data["state"], data["by"]) == ("started", OWNER):
            self.interrupts[data["id"]] = {
                "id": data["id"] + QUESTION,
                "reason": "input_required",
                "toolCallId": data["id"],
                "message": data["prompt"],
                "expiresAt": data["expires_at"],
                **({"responseSchema": data["expects"]} if data["expects"] else {}),
            }
        yield {"type": "CUSTOM", "name": "wait", "value": data}

    def on_status(self, data: Chunk) -> Iterator[Chunk]:
        yield {"type": "CUSTOM", "name": "status", "value": {**data, "turn": self.turn_id}}

    def on_done(self, data: Chunk) -> Iterator[Chunk]:
        self.is_finished = True
        if data["status"] == "completed":
            result = {} if data["output_data"] is None else {"result": data["output_data"]}
            yield {"type": "RUN_FINISHED", **self.run, "outcome": {"type": "success"}, **result}
        elif data["status"] == "cancelled":
            # Clients before 1.0 fail on this outcome.
            outcome = {} if self.is_before_1 else {"outcome": {"type": "cancelled"}}
            yield {"type": "RUN_FINISHED", **self.run, **outcome}
        else:
            yield {"type": "RUN_ERROR", **data["error"]}


def _fits_a_snapshot(messages: list[Chunk]) -> bool:
    return sum(len(data_line(message)) for message in messages) <= LONGEST_SNAPSHOT


def _is_stored_elsewhere(message: Chunk, turn_id: str) -> bool:
    """Whether it was added to the transcript, is a reply by staff, or is part of another turn's answer."""
    message_id = str(message.get("id"))
    return message_id.startswith(("msg_", "turn_")) and not message_id.startswith(turn_id)


def _ids_in(messages: list[Chunk]) -> set[str]:
    """Of the messages and tool calls that the client has. One that it had only begun is sent again."""
    whole = [each for each in messages if each.get("content") or each.get("role") == "tool"]
    for message in messages:
        if isinstance(calls := message.get("toolCalls"), list):
            whole += [call for call in calls if isinstance(call, dict) and _has_arguments(call)]
    # A client that ran a tool gave the result an id of its own.
    results = {f"{each.get('toolCallId')}-result" for each in messages if each.get("role") == "tool"}
    return results | {each["id"] for each in whole if isinstance(each.get("id"), str)}


def _has_arguments(call: Chunk) -> bool:
    return isinstance(call.get("function"), dict) and bool(call["function"].get("arguments"))
