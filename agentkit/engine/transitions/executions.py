"""A tool execution's life. However it ends, `finish` gives it its one result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from django.utils import timezone

from agentkit import signals
from agentkit.definitions.approval import Approval
from agentkit.definitions.tool_output import StoredSource
from agentkit.engine import locks
from agentkit.engine.transitions import outputs, timeline, transcript
from agentkit.engine.transitions.announce import announce
from agentkit.models import Decision, Message, ToolExecution, Turn
from agentkit.sql import django_internals
from agentkit.sql.prepared import Prepared
from agentkit.streaming import bus
from agentkit.text import clean, jsonable

Status = ToolExecution.Status

LONGEST_ERROR = 100_000

_OPEN = Prepared(ToolExecution, lambda pk: ToolExecution.objects.filter(turn=pk).in_foreground().open())


@dataclass(frozen=True)
class Result:
    status: Status
    value: Any = None
    error: dict[str, str] | None = None
    detail: str = ""
    files: Sequence[outputs.OutputFile] = ()
    sources: Sequence[StoredSource] = ()

    @classmethod
    def failure(cls, code: str, message: str, *, status: Status = Status.FAILED, detail: str = "") -> Self:
        error = {"code": code, "message": clean(message[:LONGEST_ERROR])}
        return cls(status, error=error, detail=clean(detail[-LONGEST_ERROR:]))

    @classmethod
    def unknown(cls, code: str, why: str, *, detail: str = "") -> Self:
        message = f"{why}, so its outcome is unknown: it may or may not have taken effect. Do not repeat it."
        return cls.failure(code, message, status=Status.INTERRUPTED, detail=detail)


INTERRUPTED = Result.unknown("interrupted", "The tool was interrupted")

_WAIT_CANCELLED = Result.failure(
    "wait_cancelled",
    "The tool ran, but its wait for an answer was cancelled. Whatever it had begun has not been undone.",
    status=Status.CANCELLED,
)


def carried_by(side_turn: Turn) -> ToolExecution:
    """The background call that a locked side turn runs, as it is now."""
    execution = ToolExecution.objects.select_related("turn__conversation").get(child_turn=side_turn)
    execution.turn.conversation.locked_at = side_turn.conversation.locked_at
    execution.child_turn = side_turn
    return execution


def start(execution: ToolExecution, effect: str) -> None:
    execution.write(status=Status.RUNNING, effect=effect, started_at=execution.started_at or timezone.now())
    announce(signals.tool_started, execution)
    if execution.background:  # a page must stop offering to cancel it
        bus.notify_after_commit(execution.turn.conversation.top_id)


def finish(execution: ToolExecution, result: Result) -> Message | None:
    """A background call has had its message already. The end of its side turn tells the agent the rest."""
    if execution.is_waiting:
        record_wait(execution, "ended")
    execution.write(
        status=result.status,
        result=result.value,
        error=result.error,
        error_detail=result.detail,
        completed_at=timezone.now(),
    )
    if output := outputs.store(execution, result.files, result.sources):
        execution.write(output=output)
    announce(signals.tool_finished, execution)
    if execution.background:
        return None
    message = add_result_message(execution)
    if outputs.is_for_owner(execution):
        _record(execution, {"output": execution.pk})
    return message


def add_result_message(execution: ToolExecution) -> Message:
    turn = execution.turn
    fields = {"role": Message.Role.TOOL, "kind": Message.Kind.TOOL_RESULT, "blocks": execution.images}
    message = transcript.append(turn.conversation, turn=turn, tool_execution_id=execution.pk, **fields)
    # Assigned, each would point at the other, and the turn's rows would stay in memory until a garbage collection.
    django_internals.set_loaded(message, "tool_execution", execution)
    return message


def request_approval(
    execution: ToolExecution,
    approval: Approval,
    arguments: dict[str, Any] | None,
    editable: list[str],
    summary: str | None,
    preview: Any,
) -> None:
    """A tool call that is asked about again loses its earlier decision, which stays on record."""
    now = execution.turn_in_charge.conversation.locked_at
    if execution.decided_at:
        Decision.objects.record_missing([execution])
    execution.write(
        status=Status.AWAITING_APPROVAL,
        validated_arguments=jsonable(arguments),
        approval_editable=editable or None,
        summary=summary,
        preview=preview,
        approval_expires_at=now + approval.lifetime if approval.lifetime else None,
        decided_by=None,
        decided_at=None,
        decision_reason="",
    )
    change_rule(execution, approval, tell=True)


def change_rule(execution: ToolExecution, rule: Approval, *, tell: bool) -> None:
    execution.write(approval_permission=rule.permission or "", approval_allows_self=rule.allow_self)
    if tell:
        record_approval(execution, "requested")
        announce(signals.approval_requested, execution)


def edit(execution: ToolExecution, changes: dict[str, Any], validated: dict[str, Any]) -> None:
    execution.write(
        arguments_before_edit=execution.arguments_before_edit or execution.arguments_to_approve,
        edited_arguments=(execution.edited_arguments or {}) | changes,
        validated_arguments=validated,
    )


def approve(execution: ToolExecution, by: Any, reason: str) -> None:
    execution.write(status=Status.PENDING, decided_by=by, decided_at=timezone.now(), decision_reason=reason)
    record_approval(execution, "approved")
    Decision.on(execution).insert()


def deny(execution: ToolExecution, by: Any, reason: str) -> None:
    execution.write(decided_by=by, decided_at=timezone.now(), decision_reason=reason)
    record_approval(execution, "denied")
    message = "A person denied this call, so it did not run." + (f" Their reason: {reason}" if reason else "")
    finish(execution, Result.failure("denied", message, status=Status.DENIED))
    Decision.on(execution).insert()


def record_approval(execution: ToolExecution, state: str) -> None:
    expires_at = execution.approval_expires_at
    approval = {
        "id": execution.pk,
        "name": execution.tool_name,
        "state": state,
        "by": "staff" if execution.approval_permission else "owner",
        "expires_at": expires_at and expires_at.isoformat(),
    }
    if (
        execution.summary and not execution.approval_permission
    ):  # one that is meant for staff is not the owner's to read
        approval["summary"] = execution.summary
    _record(execution, {"approval": approval})


def record_wait(execution: ToolExecution, state: str) -> None:
    assert execution.wait_expires_at
    wait = {
        "id": execution.pk,
        "name": execution.tool_name,
        "state": state,
        "by": execution.who_is_asked,
        "expires_at": execution.wait_expires_at.isoformat(),
    }
    _record(execution, {"wait": wait})


def _record(execution: ToolExecution, entry: dict[str, Any]) -> None:
    turn = execution.turn_in_charge
    timeline.record(turn, entry)
    if turn.root_turn_id:  # the owner is watching the root
        timeline.record(locks.root_of(turn), entry)


def result_of(child: Turn) -> Result:
    if child.error:
        message = f"The agent did not finish, and may have done part of its task. {child.error['message']}"
        return Result.failure(child.error["code"], message)
    return Result(Status.COMPLETED, child.output_text if child.output_data is None else child.output_data)


def take_back(turn: Turn) -> None:
    """The turn's worker is gone. What it had started is run again, unless that could repeat an effect."""
    for execution in _open_in_charge_of(turn):
        if execution.status != Status.RUNNING or execution.is_delegated:
            continue
        if execution.effect == "external":
            finish(execution, INTERRUPTED)
        else:
            execution.write(status=Status.PENDING)


def close(turn: Turn) -> None:
    """The turn is ending, so every tool call that is still open gets its result now."""
    for execution in _open_in_charge_of(turn):
        if execution.is_waiting:
            finish(execution, _WAIT_CANCELLED)
        elif execution.may_have_taken_effect:
            finish(execution, INTERRUPTED)
        elif execution.is_delegated:
            message = "The agent was stopped, because the turn ended first. It may have done part of its task."
            finish(execution, Result.failure("stopped", message, status=Status.CANCELLED))
        else:
            why = "it was stopped" if execution.background else "the turn ended"
            message = f"The tool did not run, because {why} first."
            finish(execution, Result.failure("not_run", message, status=Status.CANCELLED))


def _open_in_charge_of(turn: Turn) -> list[ToolExecution]:
    if turn.is_side_turn:
        return [execution for execution in [carried_by(turn)] if execution.is_open]
    found = _OPEN(turn.pk).fetch()
    for execution in found:
        execution.turn = turn
    return found


def note_late_outcome(execution: ToolExecution, result: Result) -> None:
    """For staff only. It needs no lock and no claim, because nothing reads it back."""
    note = {"status": result.status, "result": result.value, "error": result.error, "at": timezone.now().isoformat()}
    recorded = [Status.COMPLETED, Status.FAILED, Status.WAITING]
    unsettled = ToolExecution.objects.filter(pk=execution.pk).exclude(status__in=recorded)
    unsettled.update(late_outcome=note)
