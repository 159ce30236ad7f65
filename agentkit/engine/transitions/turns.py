"""A turn's life. docs/architecture.md draws it."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, Literal

from django.utils.translation import gettext

from agentkit import signals, tracing
from agentkit.conf import settings
from agentkit.engine import locks
from agentkit.engine.transitions import executions, ledger, lines, outcomes, timeline, transcript
from agentkit.engine.transitions.announce import announce
from agentkit.models import Attachment, Conversation, Message, ModelCall, Turn
from agentkit.models.engine_keys import TurnOptions
from agentkit.models.turn import INPUT_REJECTED
from agentkit.sql.prepared import Prepared
from agentkit.streaming import bus
from agentkit.text import as_text, clean

Status = Turn.Status

_ALLOWANCES = ("steps", "repairs", "model_retries", "fallbacks", "recoveries", "resends")
_DEPLOY_RECHECK = 5

_ACTIVE = Prepared(Turn, lambda pk: Turn.objects.filter(conversation=pk).active().values_list("pk"))
_NEXT = Prepared(Turn, lambda pk: Turn.objects.filter(conversation=pk).queued()[:1])
_UNENDED_CHILDREN = Prepared(Turn, lambda pk: Turn.objects.filter(parent_turn=pk).unended().values_list("pk"))

# Called with a turn that is ending, inside its transaction, for what must end with it.
on_end: list[Callable[[Turn], None]] = []


def enqueue(
    conversation: Conversation, options: TurnOptions, attachments: Sequence[Attachment] = (), **fields: Any
) -> Turn:
    sequence = conversation.last_turn_sequence + 1
    conversation.write(last_turn_sequence=sequence)
    if trace := tracing.carrier():
        options = replace(options, trace=trace)
    turn = Turn(conversation=conversation, sequence=sequence, options=options.stored(), **fields).insert()
    for attachment in attachments:
        attachment.turn = turn
        attachment.insert()
    if turn.sequence == 1 or not _ACTIVE(conversation.pk).fetch():
        _activate(turn)
    else:
        bus.notify_after_commit(conversation.pk)
    return turn


def _promote(conversation: Conversation) -> None:
    """If no turn is active, the oldest queued one becomes so. While people have the conversation, each in turn ends."""
    while (queued := _NEXT(conversation.pk).fetch()) and not _ACTIVE(conversation.pk).fetch():
        (turn,) = queued
        turn.conversation = conversation
        _activate(turn, heartbeat_at=conversation.locked_at)  # its time in the queue was not silence
        if turn.active:
            return


def _activate(turn: Turn, **fields: Any) -> None:
    is_first_time = turn.context_message_sequence is None
    _add_input(turn)
    if is_first_time and (options := turn.engine_options).shows_output:
        timeline.record(turn, {"output": options.outcome_of})
    if turn.conversation.is_with_people:  # so its message is all that there is to it
        _end(turn, Status.COMPLETED, starts_next=False)
        return
    _move(turn, Status.PENDING, "ready", active=True, **fields)
    lines.offer_to_workers(turn)


def _add_input(turn: Turn) -> None:
    if turn.context_message_sequence is None:
        turn.write(context_message_sequence=transcript.append_input(turn, to=turn).sequence)


def claim(turn: Turn, budget_seconds: float) -> float:
    """Give a pending turn to this worker. Returns the seconds of active time that it has left."""
    now = turn.conversation.locked_at
    is_first = turn.started_at is None
    seconds = budget_seconds if turn.seconds_left is None else turn.seconds_left
    _move(
        turn,
        Status.RUNNING,
        "claimed",
        claim=secrets.token_hex(16),
        started_at=turn.started_at or now,
        heartbeat_at=now,
        deadline_at=now + timedelta(seconds=seconds),
        resends=0,
    )
    if is_first:
        announce(signals.turn_started, turn)
    return seconds


def note_progress(turn: Turn, **counts: int) -> None:
    """A reply or a result was stored, so earlier crashes, deploys and outages no longer count against the turn."""
    wanted = {"recoveries": 0, "unknown_since": None, "outage_since": None, **counts}
    if changed := {name: value for name, value in wanted.items() if getattr(turn, name) != value}:
        turn.write(**changed)


def waiting_to_steer(turn: Turn) -> list[Turn]:
    conversation = turn.conversation
    if conversation.last_turn_sequence == turn.sequence or conversation.is_with_people:
        return []
    return list(conversation.turns.queued().steering())


def absorb_steering(turn: Turn) -> list[Message]:
    """Have the turns that were sent to steer this one join it. Returns their inputs, as its newest messages."""
    inputs = []
    for steering in waiting_to_steer(turn):
        _move(steering, Status.RUNNING, "absorbed", absorbed_by=turn, started_at=turn.conversation.locked_at)
        announce(signals.turn_started, steering)
        inputs.append(transcript.append_input(steering, to=turn))
    return inputs


def unclaim(turn: Turn, reason: str) -> None:
    """Its worker lets go of a running turn between two steps, so that any worker can go on with it."""
    _make_pending(turn, reason, **_release(turn, turn.conversation.locked_at))


def park(turn: Turn, reason: str, wake_at: datetime | None = None) -> None:
    _move(turn, Status.WAITING, reason, wake_at=wake_at, **_release(turn, turn.conversation.locked_at))


def wake(turn: Turn) -> None:
    if turn.status == Status.WAITING:
        _make_pending(turn, "woken")


def await_deploy(turn: Turn, kind: str, name: str) -> None:
    """This worker doesn't know the turn's agent or tool. For a while, assume that a newer one will."""
    now = turn.conversation.locked_at
    grace = settings.DEPLOY_GRACE
    turn.write(unknown_since=turn.unknown_since or now)
    if turn.unknown_since and (now - turn.unknown_since).total_seconds() < grace:
        park(turn, f"unknown_{kind}", now + timedelta(seconds=min(_DEPLOY_RECHECK, grace)))
    else:
        detail = f"No worker knew it for {grace} s (DEPLOY_GRACE). Restart the workers with the code that defines it."
        message = (
            gettext("No worker knows the tool {name!r}.")
            if kind == "tool"
            else gettext("No worker knows the agent {name!r}.")
        )
        fail(turn, f"unknown_{kind}", message.format(name=name), detail)


def recovery_outcome(turn: Turn) -> Literal["resumed", "stale", "failed"]:
    """What `recover` will do."""
    if turn.deadline_at and turn.heartbeat_at and turn.heartbeat_at >= turn.deadline_at:
        return "failed"
    return "stale" if turn.recoveries >= settings.MAX_RECOVERIES else "resumed"


def recover(turn: Turn) -> None:
    """Take a running turn from a worker that has gone silent."""
    match recovery_outcome(turn):
        case "resumed":
            _make_pending(turn, "recovered", recoveries=turn.recoveries + 1, **_release(turn, turn.heartbeat_at))
        case "stale":
            give_up(turn, f"Its worker was lost {turn.recoveries + 1} times in a row.")
        case "failed":
            detail = "Its worker was still busy, probably in a tool."
            fail(turn, "budget_seconds", gettext("The turn used up its time."), detail)


def complete(turn: Turn, text: str, data: Any = None) -> None:
    """For a turn that has no open tool call or model call."""
    _end(turn, Status.COMPLETED, output_text=text, output_data=data)


def complete_with_result(turn: Turn, result: Any) -> None:
    """A terminal tool has given the answer."""
    executions.close(turn)
    complete(turn, as_text(result), result)


def fail(turn: Turn, code: str, message: str, detail: str = "", *, partial_text: str = "") -> None:
    _stop(turn, Status.FAILED, code, message, error_detail=clean(detail), output_text=partial_text)


def cancel(turn: Turn, *, tell_parent: bool = True) -> None:
    _stop(turn, Status.CANCELLED, "cancelled", gettext("The turn was cancelled."), tell_parent=tell_parent)


def cancel_all(conversation: Conversation) -> None:
    # Newest first, so that ending one promotes no other.
    for turn in conversation.turns.unended().filter(absorbed_by=None).order_by("-sequence"):
        cancel(turn, tell_parent=not turn.is_side_turn)


def cancel_for_person(conversation: Conversation) -> None:
    """What was queued still joins the transcript, since the person who takes over must read it."""
    for turn in conversation.turns.unended().filter(absorbed_by=None):
        if not turn.is_unheard_outcome:
            _add_input(turn)
        _stop(turn, Status.CANCELLED, "taken_over", gettext("A person has taken over."), starts_next=False)


def cancel_for_edit(turn: Turn) -> None:
    message = gettext("The turn was withdrawn by an edit.")
    _stop(turn, Status.CANCELLED, "withdrawn", message, tell_parent=False, starts_next=False)


def complete_unreported(side_turn: Turn) -> None:
    """For a background call whose end is no news to the agent."""
    _end(side_turn, Status.COMPLETED, tell_parent=False)


def give_up(turn: Turn, detail: str) -> None:
    _stop(turn, Status.STALE, "stale", gettext("No worker finished the turn."), error_detail=detail)


def reopen(turn: Turn) -> None:
    if turn.error and turn.error["code"] == INPUT_REJECTED:
        transcript.forget_rulings(turn.conversation)
    if turn.rated_at:  # it was a verdict on the failure, and not on the answer that is to come
        turn.write(rating=None, rating_comment=None, rated_at=None)
    cleared: dict[str, Any] = {"error": None, "error_detail": "", "output_text": "", "completed_at": None}
    fresh: dict[str, Any] = {
        **dict.fromkeys(_ALLOWANCES, 0),
        "seconds_left": None,
        "unknown_since": None,
        "outage_since": None,
        "context_window": None,
        "snapshot": None,
    }
    _move(turn, Status.PENDING, "retried", tool_calls_before=turn.tool_executions.count(), **cleared, **fresh)
    for steering in _absorbed(turn):
        _move(steering, Status.RUNNING, "absorbed", **cleared)
    _promote(turn.conversation)


def _stop(turn: Turn, status: Status, code: str, message: str, **outcome: Any) -> None:
    executions.close(turn)
    ledger.abandon(turn, ModelCall.Status.CANCELLED if status == Status.CANCELLED else ModelCall.Status.INTERRUPTED)
    _end(turn, status, error={"code": code, "message": clean(message)}, **outcome)


def _end(turn: Turn, status: Status, *, tell_parent: bool = True, starts_next: bool = True, **outcome: Any) -> None:
    for (child_id,) in _UNENDED_CHILDREN(turn.pk).fetch() if turn.has_children else ():
        cancel(locks.relative(turn, child_id), tell_parent=False)
    now = turn.conversation.locked_at
    reason = outcome.get("error", {}).get("code", "")
    for each in (turn, *_absorbed(turn)):
        _move(each, status, reason, active=None, claim="", deadline_at=None, completed_at=now, **outcome)
        announce(signals.turn_finished, each)
    for hook in on_end:
        hook(turn)
    if turn.parent_turn_id and tell_parent:
        _report_to_parent(turn, locks.relative(turn, turn.parent_turn_id))
    if turn.is_side_turn and tell_parent:
        report_outcomes(outcomes.due_at_end_of(turn))
    if turn.is_unheard_outcome:
        outcomes.leave_for_next_turn(turn.conversation, turn.input)
    if starts_next and turn.sequence < turn.conversation.last_turn_sequence:
        _promote(turn.conversation)


def _report_to_parent(child: Turn, parent: Turn) -> None:
    """Only the last child that a parent waits for wakes it. Each waking costs a claim, which reads all its rows."""
    if child.parent_tool_execution_id:
        delegated = parent.tool_executions.open().filter(effect="delegated")
        for execution in delegated.filter(pk=child.parent_tool_execution_id):
            executions.finish(execution, executions.result_of(child))
        can_go_on = not delegated.exists()
    else:
        # A nested run may outlive the tool that began it, and must not cut short its parent's wait for a time.
        can_go_on = parent.status == Status.WAITING and not parent.wake_at and not parent.children.unended().exists()
    if can_go_on:
        wake(parent)


def report_outcomes(ended: Iterable[outcomes.Outcome]) -> None:
    for outcome in ended:
        conversation = outcome.root.conversation
        if conversation.is_of_group and conversation.group_id is None:  # the group has been deleted
            outcomes.leave_for_next_turn(conversation, outcomes.text_of(outcome.execution))
        else:
            outcome.execution.write(outcome_turn=enqueue(conversation, **outcomes.turn_fields(outcome)))


def _absorbed(turn: Turn) -> list[Turn]:
    if turn.conversation.last_turn_sequence == turn.sequence:
        return []
    return list(turn.conversation.turns.filter(absorbed_by=turn))


def _release(turn: Turn, active_until: datetime | None) -> dict[str, Any]:
    """Settle what the turn's worker had in hand, and return the fields that revoke its claim."""
    executions.take_back(turn)
    ledger.abandon(turn, ModelCall.Status.INTERRUPTED)
    left = (turn.deadline_at - active_until).total_seconds() if turn.deadline_at and active_until else turn.seconds_left
    return {"claim": "", "deadline_at": None, "seconds_left": left}


def _make_pending(turn: Turn, reason: str, **fields: Any) -> None:
    _move(turn, Status.PENDING, reason, heartbeat_at=turn.conversation.locked_at, **fields)
    lines.offer_to_workers(turn)


def _move(turn: Turn, status: Status, reason: str, *, wake_at: datetime | None = None, **fields: Any) -> None:
    lines.note_move(turn, status)
    timeline.record(turn, {"status": status.value, "reason": reason}, status=status, wake_at=wake_at, **fields)
