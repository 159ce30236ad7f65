"""A turn's rows at one moment, as far as watchers need them."""

from dataclasses import dataclass, field
from typing import Any

from django.db.models import F, Q

from agentkit.models import Message, ModelCall, Turn
from agentkit.models.prepared import Among, Prepared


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


_VERSIONS = Prepared(
    Turn,
    lambda ids: (
        Turn.objects.filter(Among("pk", ids))
        .with_needs_person()
        .order_by()
        .values_list("pk", "updated_at", "conversation__last_message_sequence", F("needs_person"))
    ),
)
_DRAFTED = Prepared(
    ModelCall,
    lambda ids: ModelCall.objects.filter(Among("turn", ids), status="running").values_list("turn", "updated_at"),
)
# The children whose replies are shown as these turns' own, each with its parent.
_SPEAKERS = Prepared(
    Turn,
    lambda ids: Turn.objects.filter(Among("parent_turn", ids), options__speaks=True).values_list("pk", "parent_turn"),
)


def versions(turn_ids: list[str]) -> dict[str, Any]:
    """For each turn, a value that changes whenever its state does. Three queries, however many turns."""
    speakers = dict(_SPEAKERS(turn_ids).fetch())
    drafted = dict(_DRAFTED([*turn_ids, *speakers]).fetch())
    drafted |= {parent: drafted[child] for child, parent in speakers.items() if child in drafted}
    return {row[0]: (row, drafted.get(row[0])) for row in _VERSIONS(turn_ids).fetch()}


_TURN = Prepared(Turn, lambda pk: Turn.objects.filter(pk=pk).with_needs_person().select_related("conversation"))
_SHOWN = Prepared(
    Message,
    lambda pk, after, through: Message.objects.filter(
        ~Q(kind=Message.Kind.SUMMARY), turn=pk, sequence__gt=after, sequence__lte=through, internal=False
    ),
)
_UNFINISHED = Prepared(
    ModelCall,
    lambda pk, through, speakers: (
        ModelCall.objects.filter(Q(turn=pk, last_message_sequence__lte=through) | Q(Among("turn", speakers)))
        .exclude(status=ModelCall.Status.COMPLETED)
        .values_list("pk", "status", "draft")
    ),
)


def load(turn_id: str, earlier: TurnState | None = None) -> TurnState:
    if not (found := _TURN(turn_id).fetch()):
        return TurnState(None)
    turn: Turn = found[0]
    # Later queries may see later commits. This bound keeps them to the moment of the first.
    bound = turn.conversation.last_message_sequence
    messages = list(earlier.messages) if earlier else []
    messages += _SHOWN(turn_id, messages[-1].sequence if messages else 0, bound).fetch()

    draft, dropped = None, set()
    speakers = [pk for pk, _ in _SPEAKERS([turn_id]).fetch()] if turn.conversation.is_of_group else []
    for call_id, status, texts in _UNFINISHED(turn_id, bound, speakers).fetch():
        if status == ModelCall.Status.RUNNING:
            draft = Draft(call_id, **(texts or {}))
        else:
            dropped.add(call_id)
    return TurnState(turn, messages, draft, frozenset(dropped), turn.has_ended or turn.needs_person)
