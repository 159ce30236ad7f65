"""A conversation's events: those of each turn in order, with what was added between and during them."""

import re
import time
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any, Self

from agentkit.models import Conversation, Message, Turn
from agentkit.models.turn import TurnQuerySet
from agentkit.streaming import present
from agentkit.streaming.conversation_state import NO_END, ConversationState, Window
from agentkit.streaming.events import Cursor, Event, not_an_event_id
from agentkit.streaming.state import TurnState

# A conversation has no end, so its stream is given one. Whoever rejoins has their access checked again.
LIFETIME = 15 * 60


@dataclass
class ConversationCursor(Cursor):
    """A turn's cursor that goes on to the next turn. Turns begin in order, and only the latest can be retried."""

    turn: int = 0  # the sequence of the turn whose timeline `entries` counts

    def __post_init__(self) -> None:
        self._turn_id: str | None = None

    @classmethod
    def parse(cls, event_id: str | None) -> Self:
        within, _, turn = (event_id or "").rpartition(".")
        if not (within and re.fullmatch(r"[0-9]{1,10}", turn)):
            raise not_an_event_id()
        return cls(*astuple(Cursor.parse(within)), turn=int(turn))  # type: ignore[misc]

    def advance_in(self, state: ConversationState) -> Iterator[Event]:
        turns = [turn for turn in reversed(state.turns) if turn.sequence >= self.turn]  # the current one is last
        self._turn_id = turns[-1].pk if turns and turns[-1].sequence == self.turn else None
        if state.is_deleted:
            yield from self._reset()
            yield self._event("deleted", turn=None)
            return
        if self.model_call_id in state.dropped_model_calls:
            yield from self._reset()
        for message in state.messages:
            if message.sequence > self.sequence:
                yield from self._turns(turns, state, before=message.sequence, through_turn=message.turn_id)
                if message.turn_id is None:  # it has one part, so any that were counted are of a withdrawn message
                    self.part = 0
                yield from self._message(message)
        if not state.is_cut_at_a_message:
            yield from self._turns(turns, state, before=NO_END)
            yield from self._draft(state.draft)

    def state_event(self, now: dict[str, Any]) -> Event:
        return self._event("state", turn=None, **now)

    def _turns(
        self, turns: list[Turn], state: ConversationState, before: int, through_turn: str | None = None
    ) -> Iterator[Event]:
        """What the turns did before a message. A turn's input comes before its timeline, so that begins it too."""
        while turns:
            turn = turns[-1]
            if turn.sequence > self.turn:
                if not (turn.timeline and (turn.timeline[0]["after"] < before or turn.pk == through_turn)):
                    return
                yield self._begin(turn)
            yield from self._timeline(TurnState(turn, details=state.details), before)
            if not self.is_at_end(turn):
                return
            turns.pop()

    def _begin(self, turn: Turn) -> Event:
        self.turn = turn.sequence
        self.entries = 0
        self._turn_id = turn.pk
        is_unsent = turn.context_message_sequence is None and not turn.internal
        unsent = present.input_of(turn) if is_unsent else None
        if withdrew_from := turn.engine_options.withdrew_from:
            self.part = 0  # the message that it was in the middle of may be gone
        about = {"sequence": turn.sequence, "internal": turn.internal, "unsent": unsent}
        return self._event("turn", **about, withdrew_from=withdrew_from, rating=turn.rating)

    def _event(self, type: str, /, **data: Any) -> Event:
        return super()._event(type, **{"turn": self._turn_id, **data})

    def _parts(self, message: Message) -> Iterator[tuple[str, dict[str, Any]]]:
        place = {"sequence": message.sequence, "created_at": message.created_at.isoformat()}
        if change := message.engine_metadata.hands:  # its text is for staff and the model
            yield "hands", {"turn": None, "change": change, "author": message.author_name, **place}
            return
        for kind, data in super()._parts(message):
            if kind == "message":
                data |= {"author": message.author_name, "files": present.files_in(message.content), **place}
            elif message.tool_execution:
                data["effect"] = "" if message.tool_execution.background else message.tool_execution.effect
            yield kind, {"turn": message.turn_id, **data}


class ConversationReader:
    """One watcher's way through a conversation. It moves its window on as it goes, so that little is held in memory."""

    def __init__(
        self,
        conversation: Conversation,
        *,
        after: str | None = None,
        last: int | None = None,
        before: int | None = None,
        follow: bool = True,
    ) -> None:
        before = before or NO_END
        self._cursor = ConversationCursor.parse(after) if after else _start_of_last(conversation, last, before)
        self.watched = Window(
            conversation_id=conversation.pk,
            first_turn=self._cursor.turn,
            after_message=self._cursor.sequence,
            before_turn=before,
            through_message=NO_END if before == NO_END else _end_of_turns(conversation, before),
        )
        self._follows = follow and before == NO_END
        self._ends_at = time.monotonic() + LIFETIME
        self._is_done = False
        self._told: dict[str, Any] | None = None

    @property
    def is_finished(self) -> bool:
        return self._is_done or time.monotonic() >= self._ends_at

    def read(self, state: ConversationState) -> list[Event]:
        cursor = self._cursor
        events = list(cursor.advance_in(state))
        if state.present not in (None, self._told):
            assert state.present
            self._told = state.present
            events.append(cursor.state_event(state.present))
        self._is_done = state.is_deleted or not (self._follows or state.has_more)
        # Not in mid-turn unless it must, since a new window has to catch up with the reply that is being written.
        if state.active is None or cursor.turn > self.watched.first_turn + 1:
            self.watched = replace(self.watched, first_turn=cursor.turn, after_message=cursor.sequence)
        return events


def _start_of_last(conversation: Conversation, count: int | None, before: int) -> ConversationCursor:
    """The end of the turn before the last `count`. Those that have not ended are never left out, or counted."""
    if count is None:
        return ConversationCursor()
    first_unended = conversation.turns.unended().values_list("sequence", flat=True).first()
    ended = _shown_turns(conversation, min(before, first_unended or NO_END))
    for turn in ended.reverse()[count : count + 1]:
        sequence = _end_of_turns(conversation, turn.sequence + 1)
        return ConversationCursor(turn=turn.sequence, entries=len(turn.timeline), sequence=sequence)
    return ConversationCursor()


def _end_of_turns(conversation: Conversation, before: int) -> int:
    """The sequence of the last message that there was when the turns before this one had all ended."""
    begun = _shown_turns(conversation, before).exclude(context_message_sequence=None)
    if (last := begun.last()) is None:
        return 0
    return int(last.timeline[-1]["after"]) if last.has_ended else NO_END


def _shown_turns(conversation: Conversation, before: int) -> TurnQuerySet:
    return conversation.turns.not_withdrawn().filter(absorbed_by=None, sequence__lt=before)
