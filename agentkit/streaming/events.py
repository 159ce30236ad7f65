"""From a turn's state and a watcher's position, the events that the watcher has not had."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any

from django.utils.translation import gettext

from agentkit.blocks import calls_of, reasoning_of
from agentkit.exceptions import InvalidInput
from agentkit.models import Message, Turn
from agentkit.models.tool_execution import SUBMITTED
from agentkit.streaming import redaction
from agentkit.streaming.state import Draft, TurnState, WatchedTurn

_NO_QUESTION = dict.fromkeys(("prompt", "expects", "arguments"))
_NO_OUTPUT = {"name": "", "files": [], "sources": []}  # a sub-agent's conversation may have been deleted


@dataclass(frozen=True)
class Event:
    id: str
    type: str
    data: dict[str, Any]


def not_an_event_id() -> InvalidInput:
    return InvalidInput(gettext("Last-Event-ID is not the id of an event from this stream."), field="last_event_id")


@dataclass
class Cursor:
    """A watcher's position, and the id of the last event that it had. It names places in the rows, not events,
    so it still holds after a reply's pieces have become one message."""

    entries: int = 0  # of the turn's timeline
    sequence: int = 0  # the last message that it has had in full
    part: int = 0  # how many events of the next message it has had
    # The unfinished reply that it holds.
    text: int = 0
    reasoning: int = 0
    checksum: int = 0
    model_call_id: str = ""

    @classmethod
    def parse(cls, event_id: str | None) -> "Cursor":
        if not event_id:
            return cls()
        if not re.fullmatch(r"([0-9]{1,10}\.){6}\w{0,32}", event_id, re.ASCII):
            raise not_an_event_id()
        *numbers, model_call_id = event_id.split(".")
        entries, sequence, part, text, reasoning, checksum = map(int, numbers)
        return cls(entries, sequence, part, text, reasoning, checksum, model_call_id)

    def is_at_end(self, turn: Turn | None) -> bool:
        return turn is None or (turn.has_ended and self.entries >= len(turn.timeline))

    def advance(self, state: TurnState) -> Iterator[Event]:
        if state.turn is None:
            yield from self._reset()
            error = {"code": "deleted", "message": gettext("The conversation was deleted.")}
            yield self._event("done", status="cancelled", error=error, output_text="", output_data=None)
            return
        if self.model_call_id in state.dropped_model_calls:
            yield from self._reset()
        for message in state.messages:
            if message.sequence > self.sequence:
                yield from self._timeline(state, before=message.sequence)
                yield from self._message(message)
        yield from self._timeline(state)
        yield from self._draft(state.draft)

    def _event(self, type: str, /, **data: Any) -> Event:
        return Event(".".join(map(str, astuple(self))), type, data)

    def _timeline(self, state: TurnState, before: float = float("inf")) -> Iterator[Event]:
        turn = state.turn
        assert turn
        for entry in turn.timeline[self.entries :]:
            if entry["after"] >= before:
                return
            is_last = turn.has_ended and self.entries == len(turn.timeline) - 1
            if is_last:
                yield from self._reset()
            self.entries += 1
            if is_last:
                outcome = {"error": turn.error, "output_text": turn.output_text, "output_data": turn.output_data}
                yield self._event("done", status=turn.status, **outcome)
            elif "approval" in entry:
                yield self._event("approval", **entry["approval"])
            elif "wait" in entry:
                question = state.details.get(entry["wait"]["id"], _NO_QUESTION)
                yield self._event("wait", **entry["wait"], **question)
            elif "output" in entry:
                yield self._event("tool_output", id=entry["output"], **state.details.get(entry["output"], _NO_OUTPUT))
            else:
                yield self._event("status", status=entry["status"], reason=entry["reason"])

    def _message(self, message: Message) -> Iterator[Event]:
        if message.role == Message.Role.ASSISTANT and message.turn_id and not self.part:
            reply = Draft(self.model_call_id, message.text, reasoning_of(message.content))
            if self.checksum != self._checksum(reply):
                yield from self._reset()
            yield from self._deltas(reply)
        else:
            yield from self._reset()
        self._drop_reply()
        parts = list(self._parts(message))
        for index, (kind, data) in list(enumerate(parts, 1))[self.part :]:
            self.sequence, self.part = (message.sequence, 0) if index == len(parts) else (self.sequence, index)
            yield self._event(kind, **data)

    def _parts(self, message: Message) -> Iterator[tuple[str, dict[str, Any]]]:
        if execution := message.tool_execution:
            outcome = {
                "status": execution.status,
                "result": redaction.result(execution),
                "error": redaction.error(execution),
            }
            if execution.background:  # its row goes on changing, and a rejoined stream must not
                outcome = {"status": "submitted", "result": SUBMITTED, "error": None}
            yield "tool_result", {"id": execution.pk, "name": execution.tool_name, **outcome}
            return
        yield "message", {"id": message.pk, "role": message.role, "agent": message.agent_name, "text": message.text}
        for call in calls_of(message.content):
            yield "tool_call", {"id": call["execution"], "name": call["name"], "arguments": redaction.arguments(call)}

    def _draft(self, draft: Draft | None) -> Iterator[Event]:
        if draft and (draft.text or draft.reasoning):
            if draft.model_call_id != self.model_call_id:
                yield from self._reset()
            yield from self._deltas(draft)

    def _deltas(self, reply: Draft) -> Iterator[Event]:
        # A server that is behind the one that the watcher came from has nothing to add yet.
        if len(reply.text) < self.text or len(reply.reasoning) < self.reasoning:
            return
        for channel in ("reasoning", "text"):
            whole = getattr(reply, channel)
            if new := whole[getattr(self, channel) :]:
                setattr(self, channel, len(whole))
                self.model_call_id = reply.model_call_id
                self.checksum = self._checksum(reply)
                yield self._event(f"{channel}_delta", text=new)

    def _reset(self) -> Iterator[Event]:
        if self.text or self.reasoning:
            self._drop_reply()
            yield self._event("reset")

    def _drop_reply(self) -> None:
        self.text = self.reasoning = self.checksum = 0
        self.model_call_id = ""

    def _checksum(self, reply: Draft) -> int:
        return zlib.crc32((reply.reasoning[: self.reasoning] + reply.text[: self.text]).encode())


class TurnReader:
    """One watcher's way through a turn."""

    def __init__(self, turn_id: str, cursor: Cursor) -> None:
        self.watched = WatchedTurn(turn_id)
        self.is_finished = False
        self._cursor = cursor

    def read(self, state: TurnState) -> list[Event]:
        events = list(self._cursor.advance(state))
        self.is_finished = self._cursor.is_at_end(state.turn)
        return events
