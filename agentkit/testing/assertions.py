"""Assertions that, when they fail, show what happened instead. Each reads the turn afresh."""

from textwrap import indent
from typing import Any

from agentkit.engine import summaries
from agentkit.models import ToolExecution, Turn
from agentkit.text import jsonable

# So that unittest and pytest point at the test's line rather than at these.
__unittest = __tracebackhide__ = True


def describe(turn: Turn) -> str:
    turn = Turn.objects.get(pk=turn.pk)
    lines = [f"The turn of {turn.agent_name} is {turn.status}. {turn.error or ''} {turn.error_detail}".strip()]
    lines += [f"  {m.role}: {' '.join(map(summaries.describe, m.content)).strip()[:500]}" for m in turn.messages.all()]
    for execution in turn.tool_executions.exclude(status=ToolExecution.Status.COMPLETED):
        lines.append(indent(f"{execution.tool_name} is {execution.status}.\n{execution.error_detail}".strip(), "  "))
    return "\n".join([*lines, *(indent(describe(child), "  ") for child in turn.children.order_by("created_at"))])


def assert_completed(turn: Turn, containing: str = "") -> Turn:
    turn = Turn.objects.get(pk=turn.pk)
    if turn.status != Turn.Status.COMPLETED or containing not in turn.output_text:
        raise AssertionError(f"Expected an answer{containing and f' containing {containing!r}'}.\n{describe(turn)}")
    return turn


def assert_called(turn: Turn, name: str, /, **arguments: Any) -> ToolExecution:
    """The tool ran to completion exactly once with these arguments, and perhaps others."""
    found = [
        execution
        for execution in turn.tool_executions.filter(tool_name=name, status=ToolExecution.Status.COMPLETED)
        if execution.arguments.items() >= jsonable(arguments).items()
    ]
    if len(found) != 1:
        raise AssertionError(f"Expected {name} to run once with {arguments}, not {len(found)} times.\n{describe(turn)}")
    return found[0]


def assert_not_called(turn: Turn, name: str) -> None:
    """The tool was never started, even if the model asked for it."""
    if turn.tool_executions.filter(tool_name=name).exclude(started_at=None).exists():
        raise AssertionError(f"Expected {name} not to run.\n{describe(turn)}")
