"""Vetting a tool call. It runs the project's own validators, so it is done outside any transaction."""

from dataclasses import dataclass, field
from typing import Any

from agentkit.definitions.agents import Agent
from agentkit.definitions.approved import as_shown
from agentkit.definitions.arguments import are_the_same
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
    arguments: dict[str, Any] = field(default_factory=dict)  # what the function is called with
    normalised: dict[str, Any] | None = None  # the same as data, with every default. None if they are invalid
    refusal: Result | None = None
    needs_approval: bool = False
    mended: dict[str, Any] | None = None  # what the model wrote, without its slips. None if it could not be read

    @property
    def meant(self) -> dict[str, Any]:
        return self.execution.arguments if self.mended is None else self.mended

    def repeats(self, other: "Call") -> bool:
        if self.execution.tool_name != other.execution.tool_name:
            return False
        if self.normalised is None or other.normalised is None:
            return self.execution.arguments == other.execution.arguments or self.meant == other.meant
        return are_the_same(self.normalised, other.normalised, self.meant, other.meant)


def vet(turn: Turn, execution: ToolExecution, agent: Agent, snapshot: Snapshot) -> Call:
    name = execution.tool_name
    if name not in (offered := [spec["name"] for spec in snapshot.tools]):
        refusal = Result.failure("unknown_tool", f"There is no tool {name!r}. {suggest(name, offered)}")
        return Call(execution, None, refusal=refusal)
    return read_call(turn, execution, agent)


def read_call(turn: Turn, execution: ToolExecution, agent: Agent) -> Call:
    """As this agent's tool reads it, whichever turn made the call."""
    call = Call(execution, agent.all_tools.get(execution.tool_name))
    if call.tool is None:
        return call
    try:
        with project_code(turn):
            _validate(call, call.tool)
    except Exception as error:
        if is_crash(error):
            raise
        call.refusal = failure_of(execution, error)
    return call


def _validate(call: Call, tool: Tool[..., Any]) -> None:
    written, shown = call.execution.arguments, call.execution.validated_arguments
    if shown is not None:
        call.normalised = shown  # even if it can't be run again, it can be recognised
        call.mended, call.arguments = as_shown(tool, written, shown)
        call.normalised = tool.normalise(call.arguments, call.meant)
        call.needs_approval = True
        return
    try:
        call.mended, validated = tool.read(written)
    except ValueError as error:
        call.refusal = invalid_arguments(error)
        return
    complete = tool.with_defaults(validated)
    call.normalised = tool.normalise(complete, call.meant)
    call.needs_approval = tool.needs_approval(complete)
    # What an approver is shown is passed in full, so that it leaves nothing to a default that may change.
    call.arguments = complete if call.needs_approval else validated


def invalid_arguments(error: ValueError) -> Result:
    return Result.failure("invalid_arguments", f"The tool did not run, because its arguments are invalid: {error}")


def failure_of(execution: ToolExecution, error: Exception) -> Result:
    if isinstance(error, OutcomeUnknown):
        return Result.unknown(error.code, str(error).rstrip("."))
    if isinstance(error, ToolError):
        return Result.failure(error.code, str(error))
    detail = report(error, f"Tool {execution.tool_name!r} raised, in execution {execution.pk}")
    return Result.failure("tool_failed", "The tool failed.", detail=detail)
