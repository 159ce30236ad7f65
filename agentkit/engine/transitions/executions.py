"""A tool execution's life. However it ends, `finish` gives it its one result."""

from dataclasses import dataclass
from typing import Any, Self

from django.utils import timezone

from agentkit import signals
from agentkit.definitions.approval import Approval
from agentkit.engine import locks
from agentkit.engine.transitions import timeline, transcript
from agentkit.engine.transitions.announce import announce
from agentkit.models import Decision, Message, ToolExecution, Turn
from agentkit.models.prepared import Prepared
from agentkit.text import clean, jsonable

Status = ToolExecution.Status

LONGEST_ERROR = 100_000

_OPEN = Prepared(ToolExecution, lambda pk: ToolExecution.objects.filter(turn=pk).open())


@dataclass(frozen=True)
class Result:
    status: Status
    value: Any = None
    error: dict[str, str] | None = None
    detail: str = ""

    @classmethod
    def failure(cls, code: str, message: str, *, status: Status = Status.FAILED, detail: str = "") -> Self:
        error = {"code": code, "message": clean(message[:LONGEST_ERROR])}
        return cls(status, error=error, detail=clean(detail[-LONGEST_ERROR:]))

    @classmethod
    def unknown(cls, code: str, why: str, *, detail: str = "") -> Self:
        message = f"{why}, so its outcome is unknown: it may or may not have taken effect. Do not repeat it."
        return cls.failure(code, message, status=Status.INTERRUPTED, detail=detail)


INTERRUPTED = Result.unknown("interrupted", "The tool was interrupted")


def start(execution: ToolExecution, effect: str) -> None:
    execution.write(status=Status.RUNNING, effect=effect, started_at=execution.started_at or timezone.now())
    announce(signals.tool_started, execution=execution)


def finish(execution: ToolExecution, result: Result) -> Message:
    execution.write(
        status=result.status,
        result=result.value,
        error=result.error,
        error_detail=result.detail,
        completed_at=timezone.now(),
    )
    announce(signals.tool_finished, execution=execution)
    turn = execution.turn
    return transcript.append(
        turn.conversation, turn=turn, role=Message.Role.TOOL, kind=Message.Kind.TOOL_RESULT, tool_execution=execution
    )


def request_approval(execution: ToolExecution, approval: Approval, arguments: dict[str, Any] | None) -> None:
    """A call that is asked about again loses its earlier decision, which stays on record."""
    now = execution.turn.conversation.locked_at
    if execution.decided_at:
        Decision.objects.record_missing([execution])
    execution.write(
        status=Status.AWAITING_APPROVAL,
        validated_arguments=jsonable(arguments),
        approval_expires_at=now + approval.lifetime if approval.lifetime else None,
        decided_by=None,
        decided_at=None,
        decision_reason="",
    )
    change_rule(execution, approval, tell=True)


def change_rule(execution: ToolExecution, rule: Approval, *, tell: bool) -> None:
    execution.write(approval_permission=rule.permission or "", approval_allows_self=rule.allow_self)
    if tell:
        _record_approval(execution, "requested")
        announce(signals.approval_requested, execution=execution)


def approve(execution: ToolExecution, by: Any, reason: str) -> None:
    execution.write(status=Status.PENDING, decided_by=by, decided_at=timezone.now(), decision_reason=reason)
    _record_approval(execution, "approved")
    Decision.on(execution).insert()


def deny(execution: ToolExecution, by: Any, reason: str) -> None:
    execution.write(decided_by=by, decided_at=timezone.now(), decision_reason=reason)
    _record_approval(execution, "denied")
    message = "A person denied this call, so it did not run." + (f" Their reason: {reason}" if reason else "")
    finish(execution, Result.failure("denied", message, status=Status.DENIED))
    Decision.on(execution).insert()


def _record_approval(execution: ToolExecution, state: str) -> None:
    expires_at = execution.approval_expires_at
    approval = {
        "id": execution.pk,
        "name": execution.tool_name,
        "state": state,
        "by": "staff" if execution.approval_permission else "owner",
        "expires_at": expires_at and expires_at.isoformat(),
    }
    turn = execution.turn
    timeline.record(turn, {"approval": approval})
    if turn.root_turn_id:  # the owner is watching the root
        timeline.record(locks.relative(turn, turn.root_turn_id), {"approval": approval})


def result_of(child: Turn) -> Result:
    if child.error:
        message = f"The agent did not finish, and may have done part of its task. {child.error['message']}"
        return Result.failure(child.error["code"], message)
    return Result(Status.COMPLETED, child.output_text if child.output_data is None else child.output_data)


def take_back(turn: Turn) -> None:
    """The turn's worker is gone. What it had started is run again, unless that could repeat an effect."""
    for execution in turn.tool_executions.filter(status=Status.RUNNING).exclude(effect="delegated"):
        if execution.effect == "external":
            finish(execution, INTERRUPTED)
        else:
            execution.write(status=Status.PENDING)


def close(turn: Turn) -> None:
    """The turn is ending, so every call that is still open gets its result now."""
    for execution in _OPEN(turn.pk).fetch():
        execution.turn = turn
        if execution.may_have_taken_effect:
            finish(execution, INTERRUPTED)
        elif execution.is_delegated:
            message = "The agent was stopped, because the turn ended first. It may have done part of its task."
            finish(execution, Result.failure("stopped", message, status=Status.CANCELLED))
        else:
            message = "The tool did not run, because the turn ended first."
            finish(execution, Result.failure("not_run", message, status=Status.CANCELLED))


def note_late_outcome(execution: ToolExecution, result: Result) -> None:
    """For staff only. It needs no lock and no claim, because nothing reads it back."""
    note = {"status": result.status, "result": result.value, "error": result.error, "at": timezone.now().isoformat()}
    unsettled = ToolExecution.objects.filter(pk=execution.pk).exclude(status__in=[Status.COMPLETED, Status.FAILED])
    unsettled.update(late_outcome=note)
