"""A conversation as a member of staff reads it in the inbox: what was said, what the agent did, and what is open."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import BooleanField, ExpressionWrapper, Q
from django.utils.functional import cached_property

from agentkit.admin.base import pretty
from agentkit.blocks import calls_of
from agentkit.engine.verbs import inputs, people
from agentkit.exceptions import shorten
from agentkit.models import Conversation, Message, ToolExecution, Turn
from agentkit.models.tool_execution import ToolExecutionQuerySet
from agentkit.streaming import present, state
from agentkit.text import as_text

PAGE = 200
LONGEST_DETAIL = 5000


@dataclass(frozen=True)
class Said:
    """A message, or a change of hands."""

    message: Message
    template = "admin/agentkit/take_over/said.html"

    @property
    def at(self) -> datetime:
        return self.message.created_at

    @property
    def files(self) -> list[dict[str, str]]:
        return present.files_in(self.message.blocks)


@dataclass(frozen=True)
class Call:
    execution: ToolExecution
    is_withheld: bool  # its arguments and its outcome are
    template = "admin/agentkit/take_over/call.html"

    @property
    def at(self) -> datetime:
        return self.execution.created_at

    @property
    def gist(self) -> str:
        return shorten(
            ", ".join(f"{name}: {as_text(value)}" for name, value in self.execution.written_arguments.items())
        )

    @property
    def arguments(self) -> str:
        return shorten(pretty(self.execution.written_arguments), LONGEST_DETAIL)

    @property
    def outcome(self) -> str:
        return "" if self.execution.is_open else _outcome(self.execution.result, self.execution.error)

    @property
    def late_outcome(self) -> str:
        """Taking over can't stop a tool that is running. This is how it ended after all."""
        late = self.execution.late_outcome
        return _outcome(late["result"], late["error"]) if late else ""


@dataclass(frozen=True)
class Unfinished:
    """A turn that ended with no answer."""

    turn: Turn
    template = "admin/agentkit/take_over/unfinished.html"

    @property
    def at(self) -> datetime:
        return self.turn.completed_at or self.turn.created_at


def _outcome(result: Any, error: dict[str, str] | None) -> str:
    return shorten(error["message"] if error else pretty(result), LONGEST_DETAIL)


@dataclass
class Reading:
    conversation: Conversation
    user: Any
    last: int  # how many of the transcript's messages to go back

    @cached_property
    def version(self) -> str:
        """Changes with all that the page shows. It reads no message, since it is asked for every second."""
        unsettled = self._executions.exclude(status=ToolExecution.Status.COMPLETED).order_by("pk")
        has_late_outcome = ExpressionWrapper(Q(late_outcome__isnull=False), BooleanField())
        return inputs.digest(
            str(self.user.pk),
            self.conversation.updated_at,
            self.conversation.last_message_sequence,
            [turn.pk for turn in self._unended_turns],
            self.draft,
            list(unsettled.values_list("pk", "status", has_late_outcome)),
        )

    @property
    def is_mine(self) -> bool:
        return bool(self.conversation.held_by_id == self.user.pk)

    @cached_property
    def reason(self) -> str:
        return people.reasons_for([self.conversation]).get(self.conversation.pk, "")

    @property
    def further_back(self) -> int | None:
        """The `last` that would show more, if there is more."""
        return self.last + PAGE if self.conversation.last_message_sequence > self.last else None

    @cached_property
    def entries(self) -> list[Said | Call | Unfinished]:
        """Oldest first. The tool calls of sub-agents and of a group's members are among them."""
        recent = self.conversation.messages.filter(sequence__gt=self.conversation.last_message_sequence - self.last)
        messages = list(recent.exclude(kind__in=[Message.Kind.TOOL_RESULT, Message.Kind.SUMMARY]))
        beneath = self._executions.exclude(turn__conversation=self.conversation)
        unfinished = self.conversation.turns.filter(error__isnull=False, absorbed_by=None)
        unfinished = unfinished.exclude(error__code="taken_over")  # the handover says so
        if self.further_back:
            since = messages[0].created_at if messages else self.conversation.updated_at
            beneath = beneath.filter(created_at__gte=since)
            unfinished = unfinished.filter(completed_at__gte=since)
        in_order: list[Iterable[Said | Call | Unfinished]] = [
            self._said_and_called(messages),
            map(self._call, beneath.order_by("created_at", "sequence")),
            map(Unfinished, unfinished.order_by("completed_at")),
        ]
        return list(heapq.merge(*in_order, key=lambda entry: entry.at))

    def _said_and_called(self, messages: list[Message]) -> Iterator[Said | Call]:
        asked = {each.pk: [call["execution"] for call in calls_of(each.blocks)] for each in messages}
        executions = self._executions.in_bulk([pk for pks in asked.values() for pk in pks])
        for message in messages:
            said = Said(message)
            if message.kind == Message.Kind.HANDOVER or (not message.internal and (message.text or said.files)):
                yield said
            yield from (self._call(executions[pk]) for pk in asked[message.pk] if pk in executions)

    @property
    def is_busy(self) -> bool:
        return bool(self._unended_turns)

    @cached_property
    def draft(self) -> str:
        """The reply that the agent is writing."""
        active = next((turn for turn in self._unended_turns if turn.active), None)
        draft = state.unfinished_replies(active, self.conversation.last_message_sequence)[0] if active else None
        return draft.text if draft else ""

    @property
    def queued(self) -> list[dict[str, Any]]:
        """What the owner has sent that is not in the transcript yet."""
        unheard = [turn for turn in self._unended_turns if turn.context_message_sequence is None]
        return [
            {"id": turn.pk, **present.input_of(turn)} for turn in unheard if not (turn.internal or turn.absorbed_by_id)
        ]

    @cached_property
    def background_calls(self) -> list[Call]:
        calls = ToolExecution.objects.submitted_in(self.conversation.pk).open().select_related("turn__conversation")
        request_id = self.conversation.person_request_id
        return [self._call(each) for each in calls.order_by("created_at") if each.pk != request_id]

    def _call(self, execution: ToolExecution) -> Call:
        """As over REST, what is hidden from the owner is only for those who may view tool executions."""
        is_hidden = execution.private or execution.turn.conversation.internal
        return Call(execution, is_withheld=is_hidden and not self._may_view_executions)

    @cached_property
    def _may_view_executions(self) -> bool:
        return bool(self.user.has_perm("agentkit.view_toolexecution"))

    @cached_property
    def _unended_turns(self) -> list[Turn]:
        return list(self.conversation.turns.unended())

    @cached_property
    def _executions(self) -> ToolExecutionQuerySet:
        tree = [self.conversation.pk, *self.conversation.descendants.values_list("pk", flat=True)]
        return ToolExecution.objects.filter(turn__conversation__in=tree).select_related("turn__conversation")
