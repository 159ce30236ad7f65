"""Suspended executions: tool calls that wait for something outside their worker.

The runner knows only the functions here. A new kind is a subclass of `Suspension`, listed in `KINDS`.
"""

from agentkit.engine.suspensions.approval import AwaitingApproval
from agentkit.engine.suspensions.base import Suspension
from agentkit.engine.suspensions.delegation import Delegation
from agentkit.engine.suspensions.wait import AwaitingAnswer
from agentkit.engine.tools.validation import ValidatedCall
from agentkit.engine.transitions.executions import Result
from agentkit.models import ToolExecution, Turn

KINDS: list[Suspension] = [AwaitingApproval(), Delegation(), AwaitingAnswer()]


def holding(execution: ToolExecution) -> Suspension | None:
    """The way in which an open execution is suspended now, if it is."""
    return next((kind for kind in KINDS if kind.holds(execution)), None)


def standing_in_for(call: ValidatedCall) -> Suspension | None:
    """The wait that takes the place of this tool's function, if one does."""
    return next((kind for kind in KINDS if call.tool and kind.stands_in_for(call.tool)), None)


def needing_preparation(turn: Turn, call: ValidatedCall) -> Suspension | None:
    return next((kind for kind in KINDS if kind.needs_preparing(turn, call)), None)


def review(turn: Turn, call: ValidatedCall) -> Result | None:
    """End a wait whose time is up, or begin one that must come before the tool. A result ends the tool call."""
    if kind := holding(call.execution):
        deadline = kind.deadline(call.execution)
        is_up = deadline is not None and deadline <= turn.conversation.locked_at
        return kind.result_at_deadline(call.execution) if is_up else None
    for kind in KINDS:
        refusal = kind.suspend_on_request(turn, call)
        if refusal or kind.holds(call.execution):
            return refusal
    return None


def suspend_on_return(execution: ToolExecution, result: Result) -> bool:
    """Whether what the tool returned has begun a wait, and so is not yet the tool call's result."""
    return any(kind.suspend_on_return(execution, result) for kind in KINDS)
