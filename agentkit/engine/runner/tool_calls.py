"""Deciding, inside the fence, what happens to each open tool call: it is refused, suspended, submitted or run."""

from collections import Counter
from functools import partial
from itertools import takewhile
from typing import Any

from django.utils.translation import gettext

from agentkit.engine import suspensions
from agentkit.engine.runner import repeats
from agentkit.engine.runner.run import EMPTY_STEP, Step, TurnRun
from agentkit.engine.runner.tool_step import AtomicToolStep, ToolStep
from agentkit.engine.suspensions.base import Suspension
from agentkit.engine.tools.validation import ValidatedCall
from agentkit.engine.transitions import background, executions, turns
from agentkit.engine.transitions.executions import Result
from agentkit.models import Turn

# Each concurrent tool may open a database connection.
MAX_CONCURRENT = 4


def screen(run: TurnRun) -> Step[Any] | None:
    """Give a result to each tool call that will never run, and begin at once every wait that comes before a tool.

    If it needs a step for that, it gives it, and starts again afterwards.
    """
    if any(call.is_outdated for call in run.tool_calls):
        return RereadStep(run)
    counts = _count_limited_calls(run)
    is_behind_work = False
    for call in list(run.tool_calls):
        execution = call.execution
        if refusal := _refusal_of(run, call, counts[execution.tool_name]):
            # After a crash, an idempotent tool call that can't be run again may already have had its effect.
            run.finish(call, executions.INTERRUPTED if execution.may_have_taken_effect else refusal)
        elif run.stand_in:
            pass  # no wait begins
        elif suspension := suspensions.needing_preparation(run.turn, call):
            if not is_behind_work:  # or a preview would miss what the tool calls ahead of it are about to do
                return PrepareStep(run, suspension, call)
        elif result := suspensions.review(run.turn, call):
            run.finish(call, result)
        if run.turn.has_ended:
            break
        if execution.is_open:
            is_behind_work = is_behind_work or not suspensions.holding(execution)
            # It keeps its place while it waits, so that nobody is asked about a later one that would be refused.
            counts[execution.tool_name] += not execution.started_at
    return None


def _count_limited_calls(run: TurnRun) -> Counter[str]:
    """How often the turn has run each tool that has `max_calls`, and is now asked for again."""
    wanted = [call.tool for call in run.tool_calls if not (call.refusal or call.execution.started_at)]
    names = {tool.name for tool in wanted if tool and tool.max_calls}
    if not names:
        return Counter()
    return Counter(run.turn.tool_executions.filter(tool_name__in=names).begun().values_list("tool_name", flat=True))


def _refusal_of(run: TurnRun, call: ValidatedCall, earlier_calls: int) -> Result | None:
    suspension = suspensions.holding(call.execution)
    if suspension and suspension.is_under_way:
        return None
    if call.refusal:
        return call.refusal
    if refusal := repeats.refusal_of(run, call):
        return refusal
    tool = call.tool
    # One that is run again after a crash has been counted already.
    if tool and tool.max_calls and earlier_calls >= tool.max_calls and not call.execution.started_at:
        message = (
            f"The tool did not run. It can be called {tool.call_limit}, and earlier calls have reached that limit."
        )
        return Result.failure("max_calls", message)
    return background.refusal_by_limits(run.turn) if call.is_for_background else None


def next_step(run: TurnRun) -> Step[Any] | None:
    """Tool calls run in the order asked, so those after a suspended one wait too."""
    turn = run.turn
    first = run.tool_calls[0]
    most = run.agent.budget.tool_calls
    used = first.execution.sequence - turn.tool_calls_before - 1  # every one before the first that is open
    if used >= most:
        turns.fail(turn, "budget_tool_calls", gettext("The turn used up its {count} tool calls.").format(count=most))
        return None
    if run.stand_in and (step := run.stand_in.step_for(run, first)):
        return step
    if first.is_for_background:
        run.history.append(background.submit(first.execution, run.agent.budget))
        if first.tool and first.tool.on_submit:
            first.tool.on_submit(first.execution)
        run.tool_calls.remove(first)
        turns.note_progress(turn)
        return EMPTY_STEP
    allowed = [first] if run.stand_in else run.tool_calls[: most - used]
    if suspension := _suspension_of(first):
        return _wait(run, suspension, list(takewhile(lambda call: _suspension_of(call) is suspension, allowed)))
    if first.tool is None:
        turns.await_deploy(turn, "tool", first.execution.tool_name)
        return None
    batch = list(takewhile(partial(_is_concurrent, turn), allowed[:MAX_CONCURRENT])) or [first]
    for call in batch:
        assert call.tool
        executions.start(call.execution, call.tool.effect)
    return AtomicToolStep(run, first) if first.tool.effect == "atomic" else ToolStep(run, batch)


def _suspension_of(call: ValidatedCall) -> Suspension | None:
    """What it waits for now, or will wait for in place of running."""
    return suspensions.holding(call.execution) or suspensions.standing_in_for(call)


def _wait(run: TurnRun, suspension: Suspension, calls: list[ValidatedCall]) -> Step[Any] | None:
    if refusal := suspension.suspend_in_place(run.turn, run.agent.budget, calls):
        for call in calls:
            run.finish(call, refusal)
        return EMPTY_STEP
    deadlines = [suspension.deadline(call.execution) for call in run.tool_calls if suspension.holds(call.execution)]
    turns.park(run.turn, suspension.waits_for, wake_at=min(filter(None, deadlines), default=None))
    return None


def _is_concurrent(turn: Turn, call: ValidatedCall) -> bool:
    if call.tool is None or call.tool.effect != "read" or call.tool.terminal:
        return False
    return not (call.is_for_background or _suspension_of(call) or suspensions.needing_preparation(turn, call))


class PrepareStep(Step[Any]):
    """Running the project's code for a kind of suspension, such as the preview that an approver is to be shown."""

    def __init__(self, run: TurnRun, suspension: Suspension, call: ValidatedCall) -> None:
        self.run = run
        self.suspension = suspension
        self.call = call

    def perform(self) -> Any:
        return self.suspension.prepare(self.call, self.run.claim)

    def record(self, outcome: Any) -> None:
        run = self.run
        call = run.open_tool_call(self.call.execution.pk)
        if not (call and self.suspension.needs_preparing(run.turn, call)):
            return  # a commit whose acknowledgement was lost has recorded it
        if result := self.suspension.result_once_prepared(call, outcome):
            run.finish(call, result)


class RereadStep(Step[None]):
    """What the worker made of a tool call is outdated. The next commit reads the rows, and validates it again."""

    def __init__(self, run: TurnRun) -> None:
        self.run = run

    def perform(self) -> None:
        self.run.is_stale = True
