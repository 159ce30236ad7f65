"""Assertions that, when they fail, show what happened instead. Each reads the turn afresh."""

from textwrap import indent
from typing import Any

from agentkit.definitions import registry
from agentkit.engine.prompt import summary_prompt
from agentkit.exceptions import suggest
from agentkit.models import ToolExecution, Turn
from agentkit.text import jsonable

# So that unittest and pytest point at the test's line rather than at these.
__unittest = __tracebackhide__ = True


def describe(turn: Turn) -> str:
    turn = Turn.objects.get(pk=turn.pk)
    lines = [f"The turn of {turn.agent_name} is {turn.status}. {turn.error or ''} {turn.error_detail}".strip()]
    if turn.conversation.is_with_people:
        lines.append("Its conversation is held or waits for a person, so the agent takes no new turn.")
    lines += [
        f"  {m.role}: {' '.join(map(summary_prompt.describe, m.content)).strip()[:500]}" for m in turn.messages.all()
    ]
    for execution in turn.tool_executions.exclude(status=ToolExecution.Status.COMPLETED):
        lines.append(indent(f"{execution.tool_name} is {execution.status}.\n{execution.error_detail}".strip(), "  "))
    return "\n".join([*lines, *(indent(describe(child), "  ") for child in turn.children.order_by("created_at"))])


def assert_completed(turn: Turn, containing: str = "") -> Turn:
    turn = Turn.objects.get(pk=turn.pk)
    if turn.status != Turn.Status.COMPLETED or containing not in turn.output_text:
        raise AssertionError(f"Expected an answer{containing and f' containing {containing!r}'}.\n{describe(turn)}")
    return turn


def assert_called(turn: Turn, name: str, /, **arguments: Any) -> ToolExecution:
    """The tool completed exactly once with these arguments, as the model or an approver wrote them, or with more."""
    ran = turn.tool_executions.filter(tool_name=name, status=ToolExecution.Status.COMPLETED)
    found = [execution for execution in ran if execution.written_arguments.items() >= jsonable(arguments).items()]
    if len(found) != 1:
        wanted = f" with {jsonable(arguments)}" if arguments else ""
        instead = (
            f"ran with {' and with '.join(str(each.written_arguments) for each in ran)}" if ran else "never completed"
        )
        raise AssertionError(f"Expected {name} to run once{wanted}, but it {instead}.\n{describe(turn)}")
    return found[0]


def assert_not_called(turn: Turn, name: str) -> None:
    """The tool was never started, even if the model asked for it."""
    executions = turn.tool_executions.filter(tool_name=name)
    if executions.exclude(started_at=None).exists():
        raise AssertionError(f"Expected {name} not to run.\n{describe(turn)}")
    # Or a misspelt name would always pass.
    known = {*registry.tools, *(each for agent in registry.agents.values() for each in agent.all_tools)}
    if agent := registry.agent_for(turn.agent_name, turn.engine_options.definition):
        known.update(agent.all_tools)
    # The tools that a function chooses can't be listed.
    if name not in known and not (agent and agent.chooses_tools) and not executions.exists():
        raise AssertionError(f"No agent has a tool named {name!r}. {suggest(name, known)}")
