"""What a tool call gets in a replay. Sub-agents and reasoning steps beneath it are answered in the same way.

A first step looks for the original's same call, and writes down how this one is to be answered. If that takes running
its tool, a second step does so.
"""

from copy import copy
from typing import Any, Literal

from django.db.models import Q
from django.utils import timezone

from agentkit.engine.crashes import CRASHES, ClaimLost
from agentkit.engine.runner.run import Step, TurnRun
from agentkit.engine.runner.stand_ins import StandIn
from agentkit.engine.runner.tool_step import Results, ToolStep
from agentkit.engine.tools import invoking, previews
from agentkit.engine.tools.validation import ValidatedCall, read_call
from agentkit.engine.transitions import executions, turns
from agentkit.engine.transitions.executions import Result, Status
from agentkit.models import ReplayResult, ToolExecution, Turn
from agentkit.models.tool_execution import SUBMITTED
from agentkit.sql.retries import retrying

How = Literal["recorded", "live", "rolled_back", "not_run"]

# The engine gave these errors, by the rules of the agent as it was then. They say nothing of the tool.
_REFUSALS = (
    *("unknown_tool", "tool_unavailable", "invalid_arguments", "arguments_cut_off", "max_calls", "repeated_call"),
    *("background_limit", "background_chain", "budget_depth"),
)
_NOT_RUN = Result.failure(
    "not_run",
    "The tool was not run, because this is a trial in which nothing may change. Don't call it again.",
    status=Status.CANCELLED,
)
_NOT_AWAITED = Result.failure(
    "not_run", "The tool's answer was not waited for, because this is a trial.", status=Status.CANCELLED
)


class ReplayStandIn(StandIn):
    def step_for(self, run: TurnRun, call: ValidatedCall) -> Step[Any] | None:
        if call.tool is None:  # it waits for a newer worker
            return None
        result = _result_of(run)
        if (decided := result.calls.get(call.execution.pk)) is None:
            return MatchStep(run, call, _recordings(result, run.turn, call.execution.tool_name))
        if call.tool.delegates_to:
            return None
        # What is run is decided again, since a deploy may have changed the tool since the first step.
        how = _how_without_recording(call)
        if how != decided["how"]:
            return MatchStep(run, call, [])
        executions.start(call.execution, call.tool.effect)
        return ReadStep(run, [call]) if how == "live" else TrialStep(run, [call])


def _result_of(run: TurnRun) -> ReplayResult:
    return ReplayResult.objects.get(pk=run.turn.conversation.replay_id)


def _recordings(result: ReplayResult, turn: Turn, tool_name: str) -> list[ToolExecution]:
    """The original's calls of a tool, the likeliest first. A call that it made twice may have had two results."""
    tree = Turn.objects.filter(Q(pk=result.original_id) | Q(root_turn=result.original_id))
    made = ToolExecution.objects.filter(turn__in=tree, tool_name=tool_name).order_by("created_at", "sequence")
    usable = [each for each in made if (each.error or {}).get("code") not in _REFUSALS]
    used = {answer["original"] for answer in result.calls.values()}
    is_at_top = turn.root_turn_id is None
    unused = [each for each in usable if each.pk not in used]
    unused.sort(key=lambda each: (each.turn_id == result.original_id) != is_at_top)
    return [*unused, *(each for each in reversed(usable) if each.pk in used)]


def _how_without_recording(call: ValidatedCall) -> How:
    assert call.tool
    if call.tool.delegates_to:
        return "live"
    if call.is_for_background:
        return "not_run"
    by_effect: dict[str, How] = {"read": "live", "atomic": "rolled_back"}
    return by_effect.get(call.tool.effect, "not_run")


class MatchStep(Step[ToolExecution | None]):
    """Comparing arguments runs the project's validators, so it needs a step."""

    def __init__(self, run: TurnRun, call: ValidatedCall, recordings: list[ToolExecution]) -> None:
        self.run = run
        self.call = call
        self.recordings = recordings

    def perform(self) -> ToolExecution | None:
        return retrying(lambda: next(filter(self._is_the_same, self.recordings), None))

    def _is_the_same(self, recording: ToolExecution) -> bool:
        if recording.arguments == self.call.execution.arguments:
            return True
        asked = copy(recording)  # it is what the model asked for that counts, and not what an approver made of it
        asked.validated_arguments = recording.arguments_before_edit or recording.validated_arguments
        asked.edited_arguments = None
        return self.call.repeats(read_call(self.run.asking_turn, asked, self.run.agent))

    def record(self, outcome: ToolExecution | None) -> None:
        run = self.run
        if (call := run.open_tool_call(self.call.execution.pk)) is None:
            return  # a commit whose acknowledgement was lost has recorded it
        how = "recorded" if outcome else _how_without_recording(call)
        result = _result_of(run)
        result.write(calls=result.calls | {call.execution.pk: {"how": how, "original": outcome and outcome.pk}})
        turns.note_progress(run.turn)
        if outcome:
            _give_recorded(run, call, outcome)
        elif how == "not_run":
            run.finish(call, _NOT_RUN)


def _give_recorded(run: TurnRun, call: ValidatedCall, recording: ToolExecution) -> None:
    """So that the model reads what the original's did."""
    now = timezone.now()
    if recording.background:
        call.execution.write(effect="external", started_at=now)
        run.finish(call, Result(Status.COMPLETED, SUBMITTED))
        return
    call.execution.write(
        effect=recording.effect,
        started_at=now if recording.started_at else None,
        output=recording.output,
        edited_arguments=recording.edited_arguments,
        validated_arguments=recording.validated_arguments if recording.edited_arguments else None,
        # Staff are asked to check the original, and not this.
        checked_at=now if recording.status == Status.INTERRUPTED else None,
    )
    run.finish(call, Result(Status(recording.status), recording.result, recording.error))


class ReadStep(ToolStep):
    def record(self, outcome: Results) -> None:
        super().record({call: _NOT_AWAITED if _is_a_wait(result) else result for call, result in outcome.items()})


class TrialStep(ReadStep):
    def perform(self) -> Results:
        (call,) = self.batch
        try:
            return {call: previews.try_out(call, self.run.claim)}
        except (ClaimLost, *CRASHES):
            raise
        except Exception as error:
            return {call: invoking.result_of_error(call, error)}


def _is_a_wait(result: Result) -> bool:
    return result.status == Status.WAITING
