"""Deciding what happens to a turn's open calls. Everything here runs inside the fence."""

from collections import Counter
from itertools import takewhile

from django.utils.translation import gettext

from agentkit.definitions import registry
from agentkit.definitions.approval import Approval
from agentkit.engine.runner import invoking
from agentkit.engine.runner.calls import Call
from agentkit.engine.runner.work import Action, Work, again
from agentkit.engine.transitions import children, executions, turns
from agentkit.engine.transitions.executions import Result
from agentkit.models import ToolExecution

Status = ToolExecution.Status

# Each concurrent tool may open a database connection.
MAX_CONCURRENT = 4

_REPEAT = Result.failure(
    "repeated_call",
    "The tool did not run. The same call was started earlier and may have taken effect, so a person must check.",
)
_NOBODY = Result.failure("no_approver", "The call needs its owner's approval, and has no owner.", status=Status.DENIED)
_TOO_DEEP = Result.failure("budget_depth", "You can't delegate any further. Do this yourself.")
_EXPIRED = Result.failure("approval_expired", "Nobody approved the call in time. It did not run.", status=Status.DENIED)


def screen(work: Work) -> None:
    """Give a result to each call that will never run, and ask at once for every approval that is needed."""
    counts = _count_limited_calls(work)
    for call in list(work.calls):
        execution = call.execution
        if execution.is_delegated:
            continue
        if refusal := call.refusal or _refusal_of(work, call, counts[execution.tool_name]):
            # After a crash, an idempotent call that can't be run again may already have had its effect.
            work.finish(call, executions.INTERRUPTED if execution.may_have_taken_effect else refusal)
        else:
            _see_to_approval(work, call)
        # It keeps its place while it waits, so that nobody is asked about a later call that would be refused.
        if execution.is_open and not execution.started_at:
            counts[execution.tool_name] += 1


def _count_limited_calls(work: Work) -> Counter[str]:
    """How often the turn has run each tool that has `max_calls`, and is now asked for again."""
    waiting = [call.tool for call in work.calls if not (call.refusal or call.execution.started_at)]
    if not (names := {tool.name for tool in waiting if tool and tool.max_calls}):
        return Counter()
    return Counter(work.turn.tool_executions.filter(tool_name__in=names).begun().values_list("tool_name", flat=True))


def _refusal_of(work: Work, call: Call, earlier_calls: int) -> Result | None:
    if any(map(call.repeats, work.doubtful)):
        return _REPEAT
    tool = call.tool
    # One that is run again after a crash has been counted already.
    if tool and tool.max_calls and earlier_calls >= tool.max_calls and not call.execution.started_at:
        message = (
            f"The tool did not run. It can be called {tool.call_limit}, and earlier calls have reached that limit."
        )
        return Result.failure("max_calls", message)
    return None


def _see_to_approval(work: Work, call: Call) -> None:
    conversation, execution = work.turn.conversation, call.execution
    if execution.is_awaiting_approval:
        if execution.approval_expires_at and execution.approval_expires_at <= conversation.locked_at:
            work.finish(call, _EXPIRED)
    elif approval := _approval_to_ask_for(call):
        if approval.permission or conversation.owner_id:
            executions.request_approval(execution, approval, call.normalised)
        else:
            work.finish(call, _NOBODY)


def _approval_to_ask_for(call: Call) -> Approval | None:
    execution, approval = call.execution, call.tool.approval if call.tool and call.needs_approval else None
    if approval is None or execution.may_have_taken_effect:
        return None
    if execution.decided_at is None:
        return approval
    # The process that took the decision may not have had this worker's version of the rule, or known the tool at all.
    owner_id = execution.turn.conversation.owner_id
    if approval.permission is None and owner_id is None:
        return None
    is_own_approval = owner_id is not None and execution.decided_by_id == owner_id
    if approval.permission is None:
        return None if is_own_approval else approval
    is_valid = approval.permission == execution.approval_permission and (approval.allow_self or not is_own_approval)
    return None if is_valid else approval


def begin(work: Work) -> Action | None:
    """Calls run in the order asked, so those after one that waits for approval wait too."""
    turn, first = work.turn, work.calls[0]
    # Every call before the first open one has had its turn.
    allowed = work.agent.budget.tool_calls - (first.execution.sequence - turn.tool_calls_before - 1)
    if allowed <= 0:
        message = gettext("The turn used up its {count} tool calls.").format(count=work.agent.budget.tool_calls)
        turns.fail(turn, "budget_tool_calls", message)
    elif first.execution.is_awaiting_approval:
        expiries = [call.execution.approval_expires_at for call in work.calls if not call.execution.decided_at]
        turns.park(turn, "approval", min(filter(None, expiries), default=None))
    elif first.execution.is_delegated or (first.tool and first.tool.delegates_to):
        return _delegate(work, list(takewhile(_is_delegation, work.calls[:allowed])))
    elif first.tool is None:
        turns.await_deploy(turn, "tool", first.execution.tool_name)
    else:
        batch = list(takewhile(_is_concurrent, work.calls[: min(allowed, MAX_CONCURRENT)])) or [first]
        for call in batch:
            assert call.tool
            executions.start(call.execution, call.tool.effect)
        return invoking.prepare(work, batch)
    return None


def _delegate(work: Work, calls: list[Call]) -> Action | None:
    turn, budget = work.turn, work.agent.budget
    if children.depth_left(turn, budget) <= 0 and not calls[0].execution.is_delegated:
        for call in calls:
            work.finish(call, _TOO_DEEP)
        return again
    for call in calls:
        if call.tool and not call.execution.is_delegated:
            agent = registry.agents[call.tool.delegates_to]
            executions.start(call.execution, "delegated")
            conversation = children.open_conversation(turn.conversation, agent.name)
            task, model = call.arguments["task"], agent.default_model(turn.model)
            children.spawn(turn, budget, conversation, input=task, model=model, execution=call.execution)
    turns.park(turn, "children")
    return None


def _is_delegation(call: Call) -> bool:
    return call.execution.is_delegated or bool(call.tool and call.tool.delegates_to)


def _is_concurrent(call: Call) -> bool:
    is_ready = not call.execution.is_awaiting_approval
    return is_ready and call.tool is not None and call.tool.effect == "read" and not call.tool.terminal
