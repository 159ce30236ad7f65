"""A conversation's rows at one moment, a page at a time, as far as its watchers need them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from django.db.models import Q

from agentkit.models import Conversation, Message, Turn
from agentkit.sql.prepared import Among, Prepared
from agentkit.streaming import present, state
from agentkit.streaming.state import Draft

PAGE_OF_TURNS = 100
PAGE_OF_MESSAGES = 200
NO_END = 2**31 - 1


@dataclass(frozen=True)
class ConversationState:
    is_deleted: bool = False
    turns: list[Turn] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    details: dict[str, dict[str, Any]] = field(default_factory=dict)
    has_more: bool = False  # the page is full. What follows is left out, since it is not yet the present
    active: Turn | None = None
    draft: Draft | None = None
    dropped_model_calls: frozenset[str] = frozenset()
    present: dict[str, Any] | None = None

    @property
    def is_cut_at_a_message(self) -> bool:
        return len(self.messages) >= PAGE_OF_MESSAGES


_CHANGED = Prepared(
    Conversation,
    lambda ids: Conversation.objects.filter(Among("pk", ids)).values_list("pk", "updated_at", "last_message_sequence"),
)
_CONVERSATION = Prepared(Conversation, lambda pk: Conversation.objects.filter(pk=pk))
# A turn that has joined another has no events but that one's.
_TURNS = Prepared(
    Turn,
    lambda pk, first, before: Turn.objects.filter(
        conversation=pk, sequence__gte=first, sequence__lt=before, absorbed_by=None, withdrawn_by=None
    ).select_related("conversation")[:PAGE_OF_TURNS],
)
_MESSAGES = Prepared(
    Message,
    lambda pk, after, through: Message.objects.filter(
        Q(internal=False) & ~Q(kind=Message.Kind.SUMMARY) | Q(kind=Message.Kind.HANDOVER),
        conversation=pk,
        sequence__gt=after,
        sequence__lte=through,
        withdrawn_at_turn=None,
    )[:PAGE_OF_MESSAGES],
)


@dataclass(frozen=True, kw_only=True)
class Window:
    """The part of a conversation that is watched, by the sequences of its turns and messages."""

    conversation_id: str
    first_turn: int
    after_message: int
    before_turn: int = NO_END
    through_message: int = NO_END

    @classmethod
    def versions(cls, windows: Sequence[Self]) -> dict[Self, Any]:
        """Five queries, however many conversations. Any change to a turn that is not active touches their row."""
        ids = list({window.conversation_id for window in windows})
        rows = {row[0]: row for row in _CHANGED(ids).fetch()}
        own = present.ACTIVE_IN(ids).fetch()
        drafted = state.drafted_at([pk for _, pk, *_ in own]) if own else {}
        at_work = defaultdict(set)
        for conversation_id, pk, updated_at, _ in (*own, *present.ACTIVE_BENEATH(ids).fetch()):
            at_work[conversation_id].add((pk, updated_at, drafted.get(pk)))
        return {window: (rows.get(window.conversation_id), at_work[window.conversation_id]) for window in windows}

    def channels(self, current: ConversationState | None) -> list[str]:
        return [self.conversation_id, *([current.active.pk] if current and current.active else [])]

    def load(self, earlier: ConversationState | None = None) -> ConversationState:
        if not (found := _CONVERSATION(self.conversation_id).fetch()):
            return ConversationState(is_deleted=True)
        turns: list[Turn] = _TURNS(self.conversation_id, self.first_turn, self.before_turn).fetch()
        # Later queries may see later commits. This bound keeps them to the moment at which the turns were read.
        conversation: Conversation = turns[0].conversation if turns else found[0]
        bound = min(conversation.last_message_sequence, self.through_message)
        has_more_turns = len(turns) == PAGE_OF_TURNS and turns[0].has_ended
        if has_more_turns and all(turn.has_ended for turn in turns):
            bound = min(bound, max(turn.timeline[-1]["after"] for turn in turns))

        # If a turn has gone since they were read, an edit may have withdrawn some of them.
        is_intact = earlier and {turn.pk for turn in earlier.turns} <= {turn.pk for turn in turns}
        messages = list(earlier.messages) if earlier and is_intact else []
        if len(messages) < PAGE_OF_MESSAGES:
            after = messages[-1].sequence if messages else self.after_message
            messages += _MESSAGES(self.conversation_id, after, bound).fetch()
        details = state.details_in(turns, earlier.details if earlier else {})
        has_more = has_more_turns or len(messages) >= PAGE_OF_MESSAGES
        if has_more or self.before_turn != NO_END:
            return ConversationState(turns=turns, messages=messages, details=details, has_more=has_more)

        active = next((turn for turn in turns if turn.active), None)
        draft, dropped = state.unfinished_replies(active, bound) if active else (None, frozenset())
        return ConversationState(
            turns=turns,
            messages=messages,
            details=details,
            active=active,
            draft=draft,
            dropped_model_calls=dropped,
            present=present.of(conversation, turns),
        )
