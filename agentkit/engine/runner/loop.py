"""The agent loop. Starting, resuming after an approval and recovering from a crash are all this code."""

from contextlib import suppress
from typing import Any

from django.utils.translation import gettext

from agentkit.engine.crashes import ClaimLost
from agentkit.engine.runner import input_checks, repeats, tool_calls
from agentkit.engine.runner.run import EMPTY_STEP, Step, TurnRun
from agentkit.engine.runner.tool_step import AtomicToolStep
from agentkit.engine.transitions import turns
from agentkit.models import Turn
from agentkit.sql.batch import Outdated
from agentkit.sql.retries import retrying


def drive(run: TurnRun) -> None:
    step = commit(run)
    while step:
        run.has_taken_a_step = True
        if isinstance(step, AtomicToolStep):  # the one exception: its writes and its record commit together
            step = step.perform_in_transaction(commit)
        else:
            outcome = step.perform()  # slow, and outside any transaction
            step = commit(run, step, outcome)


def commit(run: TurnRun, step: Step[Any] = EMPTY_STEP, outcome: Any = None) -> Step[Any] | None:
    """One transaction records the step that was performed, and begins the next. None means that the run is over."""

    def attempt(*, trusting_cache: bool) -> Step[Any] | None:
        with run.transaction(trusting_cache=trusting_cache):
            step.record(outcome)
            return next_step(run) if run.turn.status == Turn.Status.RUNNING else None

    try:
        if run.may_trust_cache():
            with suppress(Outdated):  # raised if someone else has touched the turn, which is rare
                return retrying(lambda: attempt(trusting_cache=True))
        return retrying(lambda: attempt(trusting_cache=False))
    except ClaimLost:
        step.record_late(outcome)
        raise


def next_step(run: TurnRun) -> Step[Any] | None:
    """Derived from the rows alone: tool calls without a result come first, and otherwise the model is asked."""
    if step := repeats.read_earlier_calls(run) or tool_calls.screen(run):
        return step
    if run.turn.has_ended:  # a terminal tool's wait has timed out, and so has given the answer
        return None
    if run.claim.seconds_left <= 0:
        message = gettext("The turn used up its {seconds} seconds.").format(seconds=run.agent.budget.seconds)
        turns.fail(run.turn, "budget_seconds", message)
        return None
    if reason := run.reason_to_unclaim():
        turns.unclaim(run.turn, reason)
        return None
    if run.tool_calls:
        return tool_calls.next_step(run)
    if step := input_checks.next_step(run):
        return step
    return None if run.turn.has_ended else run.director.next_step(run)
