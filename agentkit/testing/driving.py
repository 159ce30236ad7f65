"""Doing in a test what workers, the sweep and people do."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from django.db.models import F

from agentkit.definitions.context import ToolContext
from agentkit.definitions.listeners import listeners
from agentkit.engine.advance import advance
from agentkit.engine.deliver import deliver
from agentkit.engine.locks import locked_turn
from agentkit.engine.tools import invoking
from agentkit.engine.tools.validation import ValidatedCall
from agentkit.engine.transitions import turns
from agentkit.engine.transitions.executions import Result
from agentkit.engine.verbs.approvals import approve, deny
from agentkit.models import Delivery, ToolExecution, Turn
from agentkit.testing.assertions import describe


class _Killed(BaseException):
    pass


def run_queued() -> None:
    """Be a worker until no turn, background call, timer or delivery is due. It skips back-offs, but not outages."""
    while True:
        for turn in Turn.objects.filter(status=Turn.Status.WAITING).exclude(wake_at=None):
            if turn.timeline[-1].get("reason") == "retry" or Turn.objects.due().filter(pk=turn.pk).exists():
                _apply(turns.wake, turn)
        # Those of a tenant that is at its limit, as after `crash`, are passed over.
        if any(map(advance, Turn.objects.claimable().order_by("created_at").values_list("pk", flat=True))):
            continue
        if listeners and (delivery := Delivery.objects.due().order_by("created_at").first()):
            deliver(delivery.pk)
        else:
            return


def fast_forward(by: timedelta | float) -> None:
    """Bring every timer, timeout, expiry and back-off this much nearer, and run what is then due.

    Deadlines are kept by the database's clock, which a library that freezes time doesn't reach.
    """
    run_queued()  # so that a background timer has been set
    shift = by if isinstance(by, timedelta) else timedelta(seconds=by)
    for rows, deadline in (
        (Turn.objects.unended(), "wake_at"),
        (Turn.objects.unended(), "outage_since"),
        (Turn.objects.unended(), "unknown_since"),
        (ToolExecution.objects.open(), "wait_expires_at"),
        (ToolExecution.objects.open(), "approval_expires_at"),
        (Delivery.objects.unfinished(), "run_after"),
    ):
        rows.exclude(**{deadline: None}).update(**{deadline: F(deadline) - shift})
    run_queued()


def crash(*, at_step: int) -> None:
    """As `run_queued`, but the worker dies in the Nth tool that returns: after its work, before its record."""
    results: list[Result] = []

    def die_after_nth(invoke: Callable[..., Result], call: ValidatedCall, context: ToolContext) -> Result:
        result = invoke(call, context)
        results.append(result)
        if len(results) == at_step:
            raise _Killed
        return result

    with invoking.invoke.wrapped_by(die_after_nth), suppress(_Killed):
        run_queued()
        raise AssertionError(f"There was no step {at_step} to crash at: {len(results)} tools ran.")


def recover() -> None:
    """Recover what a crash left, as the sweep would, and run it."""
    for turn in Turn.objects.active().filter(status=Turn.Status.RUNNING):
        _apply(turns.recover, turn)
    Delivery.objects.filter(status=Delivery.Status.RUNNING).update(run_after=None)
    run_queued()


def approve_as(user: Any, turn: Turn, *, run: bool = True, arguments: Mapping[str, Any] | None = None) -> ToolExecution:
    """Approve the first tool call that a turn, or a child of it, waits on. Then run on, unless told not to."""
    return _decide(partial(approve, arguments=arguments), user, turn, "", run)


def deny_as(user: Any, turn: Turn, reason: str = "", *, run: bool = True) -> ToolExecution:
    return _decide(deny, user, turn, reason, run)


def _decide(verb: Callable[..., ToolExecution], user: Any, turn: Turn, reason: str, run: bool) -> ToolExecution:
    waiting = ToolExecution.objects.awaiting_decision().filter(turn__in=[turn, *turn.descendants.all()])
    if (execution := waiting.order_by("created_at", "sequence").first()) is None:
        raise AssertionError(f"Nothing awaits approval.\n{describe(turn)}")
    verb(execution, by=user, reason=reason)
    if run:
        run_queued()
    return ToolExecution.objects.get(pk=execution.pk)


def _apply(transition: Callable[[Turn], None], turn: Turn) -> None:
    with locked_turn(turn.pk) as locked:
        if locked:
            transition(locked)
