"""Doing in a test what workers, the sweep and people do."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from unittest import mock

from agentkit.engine.locks import locked_turn
from agentkit.engine.runner import invoking
from agentkit.engine.runner.advancing import advance
from agentkit.engine.transitions import turns
from agentkit.engine.verbs.approvals import approve, deny
from agentkit.models import ToolExecution, Turn
from agentkit.testing.assertions import describe


class _Killed(BaseException):
    pass


def run_queued() -> None:
    """Be a worker until every turn has ended or needs a person. Waits to ask a model again are skipped."""
    while True:
        for turn in Turn.objects.filter(status=Turn.Status.WAITING).exclude(wake_at=None):
            if turn.timeline[-1].get("reason") == "retry" or Turn.objects.due().filter(pk=turn.pk).exists():
                _apply(turns.wake, turn)
        if not (pending := Turn.objects.active().filter(status=Turn.Status.PENDING).order_by("created_at").first()):
            return
        advance(pending.pk)


def crash(*, at_step: int) -> None:
    """As `run_queued`, but the worker dies in the Nth tool from now: after the tool's work, before its record."""
    real, done = invoking.invoke, []

    def invoke(*args: Any) -> Any:
        done.append(result := real(*args))
        if len(done) == at_step:
            raise _Killed
        return result

    with mock.patch.object(invoking, "invoke", invoke), suppress(_Killed):
        run_queued()
        raise AssertionError(f"There was no step {at_step} to crash at: {len(done)} tools ran.")


def recover() -> None:
    """Take over what a crash left, as the sweep would, and run it."""
    for turn in Turn.objects.active().filter(status=Turn.Status.RUNNING):
        _apply(turns.recover, turn)
    run_queued()


def approve_as(user: Any, turn: Turn, *, run: bool = True) -> ToolExecution:
    """Approve the first call that a turn, or a child of it, waits on. Then run on, unless told not to."""
    return _decide(approve, user, turn, "", run)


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
