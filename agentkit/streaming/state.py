"""A turn's rows at one moment, as far as watchers need them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from django.db.models import F, Q

from agentkit.definitions.waits import CLIENT, OWNER
from agentkit.models import Message, ModelCall, ToolExecution, Turn
from agentkit.sql.prepared import Among, Prepared
from agentkit.streaming import redaction


@dataclass(frozen=True)
class Draft:
    model_call_id: str
    text: str = ""
    reasoning: str = ""


@dataclass(frozen=True)
class TurnState:
    turn: Turn | None  # None once it has been deleted
    messages: list[Message] = field(default_factory=list)
    draft: Draft | None = None
    dropped_model_calls: frozenset[str] = frozenset()
    is_settled: bool = True
    details: dict[str, dict[str, Any]] = field(default_factory=dict)  # from `details_in`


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
    lambda ids: Turn.objects.filter(Among("parent_turn", ids)).speaking_alone().values_list("pk", "parent_turn"),
)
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


@dataclass(frozen=True)
class WatchedTurn:
    turn_id: str

    @classmethod
    def versions(cls, watched: Sequence[Self]) -> dict[Self, Any]:
        """Three queries, however many turns."""
        ids = [each.turn_id for each in watched]
        drafted = drafted_at(ids)
        return {cls(row[0]): (row, drafted.get(row[0])) for row in _VERSIONS(ids).fetch()}

    def channels(self, current: TurnState | None) -> list[str]:
        return [self.turn_id]

    def load(self, earlier: TurnState | None = None) -> TurnState:
        if not (found := _TURN(self.turn_id).fetch()):
            return TurnState(None)
        turn: Turn = found[0]
        # Later queries may see later commits. This bound keeps them to the moment of the first.
        bound = turn.conversation.last_message_sequence
        messages = list(earlier.messages) if earlier else []
        messages += _SHOWN(turn.pk, messages[-1].sequence if messages else 0, bound).fetch()
        draft, dropped = unfinished_replies(turn, bound)
        details = details_in([turn], earlier.details if earlier else {})
        return TurnState(turn, messages, draft, dropped, turn.has_ended or turn.needs_person, details)


def drafted_at(turn_ids: list[str]) -> dict[str, datetime]:
    """When each turn's unfinished reply was last stored."""
    speakers = dict(_SPEAKERS(turn_ids).fetch())
    drafted = dict(_DRAFTED([*turn_ids, *speakers]).fetch())
    return drafted | {parent: drafted[child] for child, parent in speakers.items() if child in drafted}


def unfinished_replies(turn: Turn, bound: int) -> tuple[Draft | None, frozenset[str]]:
    """The one that is being written, and the model calls of those that never will be finished."""
    draft = None
    dropped = set()
    speakers = [pk for pk, _ in _SPEAKERS([turn.pk]).fetch()] if turn.conversation.is_of_group else []
    for model_call_id, status, texts in _UNFINISHED(turn.pk, bound, speakers).fetch():
        if status == ModelCall.Status.RUNNING:
            draft = Draft(model_call_id, **(texts or {}))
        else:
            dropped.add(model_call_id)
    return draft, frozenset(dropped)


def details_in(turns: Sequence[Turn], known: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """By execution: what its wait asks the owner, or else its files and sources. A timeline has only their ids."""
    entries = [entry for turn in turns for entry in turn.timeline]
    asking = {entry["wait"]["id"] for entry in entries if "wait" in entry and entry["wait"]["by"] in (OWNER, CLIENT)}
    giving = {entry["output"] for entry in entries if "output" in entry}
    if not (new := (asking | giving) - known.keys()):
        return known
    found = ToolExecution.objects.filter(pk__in=new).defer("result")
    return known | {each.pk: _output_of(each) if each.pk in giving else redaction.question(each) for each in found}


def _output_of(execution: ToolExecution) -> dict[str, Any]:
    return {"name": execution.tool_name, **redaction.output(execution)}
