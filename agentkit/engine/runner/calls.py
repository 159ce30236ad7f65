"""Vetting a tool call. It runs the project's own validators, so it is done outside any transaction."""

from dataclasses import dataclass, field
from typing import Any

from agentkit.definitions.agents import Agent
from agentkit.definitions.tools import Tool
from agentkit.engine.runner.claims import is_crash
from agentkit.engine.transitions.executions import Result
from agentkit.engine.turn_context import project_code
from agentkit.exceptions import OutcomeUnknown, ToolError, suggest
from agentkit.logs import report
from agentkit.models import Snapshot, ToolExecution, Turn


@dataclass(eq=False)
class Call:
    """An execution, and what this worker makes of it. With no tool and no refusal, it needs a newer worker."""

    execution: ToolExecution
    tool: Tool[..., Any] | None
    arguments: dict[str, Any] = field(default_factory=dict)
    refusal: Result | None = None
    needs_approval: bool = False

    def repeats(self, other: "Call") -> bool:
        # Validated values too, so that 10, 10.0 and "10.00" are one amount.
        return self.execution.tool_name == other.execution.tool_name and (
            self.execution.arguments == other.execution.arguments
            or (bool(self.arguments) and self.arguments == other.arguments)
        )


def vet(turn: Turn, execution: ToolExecution, agent: Agent, snapshot: Snapshot) -> Call:
    name = execution.tool_name
    if name not in (offered := [spec["name"] for spec in snapshot.tools]):
        refusal = Result.failure("unknown_tool", f"There is no tool {name!r}. {suggest(name, offered)}")
        return Call(execution, None, refusal=refusal)
    call = Call(execution, agent.all_tools.get(name))
    if call.tool is None:
        return call
    try:
        with project_code(turn):
            try:
                call.arguments = call.tool.parameters.validate(execution.arguments)
            except ValueError as error:
                call.refusal = invalid_arguments(error)
            else:
                call.needs_approval = call.tool.needs_approval(call.arguments)
    except Exception as error:
        if is_crash(error):
            raise
        call.refusal = failure_of(execution, error)
    return call


def invalid_arguments(error: ValueError) -> Result:
    return Result.failure("invalid_arguments", f"The tool did not run, because its arguments are invalid: {error}")


def failure_of(execution: ToolExecution, error: Exception) -> Result:
    if isinstance(error, OutcomeUnknown):
        return Result.unknown(error.code, str(error).rstrip("."))
    if isinstance(error, ToolError):
        return Result.failure(error.code, str(error))
    detail = report(error, f"Tool {execution.tool_name!r} raised, in execution {execution.pk}")
    return Result.failure("tool_failed", "The tool failed.", detail=detail)
