"""Refusing a tool call that is the same as an earlier one whose effect the model may not know of."""

from collections.abc import Callable
from itertools import takewhile

from django.db.models import Q

from agentkit.engine import locks, suspensions
from agentkit.engine.runner.run import Step, TurnRun
from agentkit.engine.tools.validation import ValidatedCall, read_call
from agentkit.engine.transitions.executions import Result
from agentkit.models import ToolExecution, Turn
from agentkit.sql.prepared import Prepared
from agentkit.sql.retries import retrying

_DOUBTFUL = Result.failure(
    "repeated_call",
    "The tool did not run. The same call was started earlier and may have taken effect, so a person must check.",
)
_SUBMITTED = Result.failure(
    "repeated_call",
    "The tool did not run. The same call has been submitted in the background, and you will be told its outcome.",
)
_DONE_BEFORE_EDIT = Result.failure(
    "repeated_call",
    "The tool did not run. The same call was made before the user took back their message, and has not been undone.",
)
_DOUBTFUL_IN_TREE = Prepared(
    ToolExecution,
    lambda root: ToolExecution.objects.filter(turn__in=Turn.objects.filter(Q(pk=root) | Q(root_turn=root))).doubtful(),
)


def refusal_of(run: TurnRun, call: ValidatedCall) -> Result | None:
    if any(map(call.repeats, run.doubtful)):
        return _DOUBTFUL
    if any(map(call.repeats, run.done_before_edit)):
        return _DONE_BEFORE_EDIT
    if call.is_for_background:
        ahead = takewhile(lambda other: other is not call, run.tool_calls)
        for other in filter(call.repeats, [*run.submitted, *ahead]):
            return _DOUBTFUL if other.execution.is_doubtful else _SUBMITTED
    return None


class ReadCallsStep(Step[list[ValidatedCall]]):
    """Reading the arguments of other turns' tool calls. That runs validators, so it needs a step."""

    def __init__(self, run: TurnRun, unread: list[ToolExecution], keep_in: Callable[[], list[ValidatedCall]]) -> None:
        self.run = run
        self.unread = unread
        self.keep_in = keep_in  # a function, since the run's lists are replaced if its rows are read again

    def perform(self) -> list[ValidatedCall]:
        return retrying(lambda: [read_call(self.run.asking_turn, each, self.run.agent) for each in self.unread])

    def record(self, outcome: list[ValidatedCall]) -> None:
        self.keep_in().extend(outcome)


def read_earlier_calls(run: TurnRun) -> ReadCallsStep | None:
    """Before `screen`: look for tool calls of other turns that this one must not repeat."""
    if unread := _unread(_doubtful_in_tree(run), run.doubtful):
        return ReadCallsStep(run, unread, lambda: run.doubtful)
    if unread := _unread(_done_before_edit(run), run.done_before_edit):
        return ReadCallsStep(run, unread, lambda: run.done_before_edit)
    submitted = _submitted(run)
    run.submitted = [call for call in run.submitted if call.execution in submitted]
    if unread := _unread(submitted, run.submitted):
        return ReadCallsStep(run, unread, lambda: run.submitted)
    return None


def _unread(found: list[ToolExecution], read: list[ValidatedCall]) -> list[ToolExecution]:
    known = {call.execution.pk for call in read} if found else set()
    return [each for each in found if each.pk not in known]


def _doubtful_in_tree(run: TurnRun) -> list[ToolExecution]:
    turn = run.turn
    if not (turn.root_turn_id or turn.has_children):
        return []
    names = {call.execution.tool_name for call in run.tool_calls if call.tool and not suspensions.standing_in_for(call)}
    in_tree = _DOUBTFUL_IN_TREE(turn.root_turn_id or turn.pk).fetch() if names else []
    return [each for each in in_tree if each.tool_name in names]


def _done_before_edit(run: TurnRun) -> list[ToolExecution]:
    if not (run.tool_calls and (ids := run.turn.engine_options.done_before)):
        return []
    names = {call.execution.tool_name for call in run.tool_calls if call.tool and call.tool.effect != "read"}
    return list(ToolExecution.objects.filter(pk__in=ids, tool_name__in=names))


def _submitted(run: TurnRun) -> list[ToolExecution]:
    """The background calls whose outcome the agent has yet to hear.

    In an outcome turn, the doubtful ones too: as in the foreground, only a new request can have one made again.
    """
    if not (names := {call.execution.tool_name for call in run.tool_calls if call.is_for_background}):
        return []
    namesakes = ToolExecution.objects.submitted_in(run.turn.conversation.top_id).filter(tool_name__in=names)
    root = locks.root_of(run.turn)
    found = namesakes.unheard_by(root)
    if root.engine_options.replaces:  # the edit has told it of those whose outcome turns it withdrew, or they are gone
        found = found.exclude(outcome_turn__withdrawn_by=root)
    if root.engine_options.outcome_of:
        found |= namesakes.doubtful()
    return list(found)
