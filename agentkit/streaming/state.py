"""A turn's rows at one moment, as far as watchers need them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Q

from agentkit.models import Message, ModelCall, Turn


@dataclass(frozen=True)
class Draft:
    call_id: str
    text: str = ""
    reasoning: str = ""


@dataclass(frozen=True)
class TurnState:
    turn: Turn | None  # None once it has been deleted
    messages: list[Message] = field(default_factory=list)
    draft: Draft | None = None
    dropped_calls: frozenset[str] = frozenset()
    is_settled: bool = True


def versions(turn_ids: Collection[str]) -> dict[str, Any]:
    """For each turn, a value that changes whenever its state does. Three queries, however many turns."""
    turns: Any = Turn.objects.filter(pk__in=turn_ids).with_needs_person().order_by()
    speakers = _speakers(turn_ids)
    calls = ModelCall.objects.filter(turn__in=[*turn_ids, *speakers], status=ModelCall.Status.RUNNING).order_by()
    drafted = dict(calls.values_list("turn", "updated_at"))
    drafted |= {parent: drafted[child] for child, parent in speakers.items() if child in drafted}
    rows = turns.values_list("pk", "updated_at", "conversation__last_message_sequence", "needs_person")
    return {row[0]: (row, drafted.get(row[0])) for row in rows}


def _speakers(turn_ids: Collection[str]) -> dict[str, str]:
    """The children whose replies are shown as these turns' own, each with its parent."""
    children = Turn.objects.filter(parent_turn__in=turn_ids, options__speaks=True).order_by()
    return dict(children.values_list("pk", "parent_turn"))


def load(turn_id: str, earlier: TurnState | None = None) -> TurnState:
    turn = Turn.objects.with_needs_person().select_related("conversation").filter(pk=turn_id).first()
    if turn is None:
        return TurnState(None)
    # Later queries may see later commits. This bound keeps them to the moment of the first.
    bound = turn.conversation.last_message_sequence
    messages = list(earlier.messages) if earlier else []
    seen = messages[-1].sequence if messages else 0
    messages += turn.messages.filter(sequence__gt=seen, sequence__lte=bound, internal=False).exclude(
        kind=Message.Kind.SUMMARY
    )

    draft, dropped = None, set()
    speakers = list(_speakers([turn_id])) if turn.conversation.is_of_group else []
    calls = ModelCall.objects.filter(Q(turn=turn, last_message_sequence__lte=bound) | Q(turn__in=speakers))
    calls = calls.exclude(status=ModelCall.Status.COMPLETED)
    for call_id, status, texts in calls.values_list("pk", "status", "draft"):
        if status == ModelCall.Status.RUNNING:
            draft = Draft(call_id, **(texts or {}))
        else:
            dropped.add(call_id)
    return TurnState(turn, messages, draft, frozenset(dropped), turn.has_ended or turn.needs_person)
