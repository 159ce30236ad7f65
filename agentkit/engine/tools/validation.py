"""Validating a tool call. It runs the project's own validators, so it is done outside any transaction."""

from dataclasses import dataclass, field
from typing import Any

from agentkit.definitions.agents import Agent
from agentkit.definitions.approved import as_shown
from agentkit.definitions.arguments import are_the_same
from agentkit.definitions.context import ToolContext
from agentkit.definitions.registry import BUILT_PREFIX
from agentkit.definitions.tools import Tool
from agentkit.engine.crashes import is_crash
from agentkit.engine.tool_context import project_code_with_context
from agentkit.engine.transitions.executions import Result
from agentkit.engine.turn_context import project_code
from agentkit.exceptions import OutcomeUnknown, ToolError, suggest
from agentkit.logs import report
from agentkit.models import Snapshot, ToolExecution, Turn

NO_LONGER_AVAILABLE = Result.failure("tool_unavailable", "The tool did not run, because it is no longer available.")


@dataclass(eq=False)
class ValidatedCall:
    """A tool execution, and what this worker makes of it. With no tool and no refusal, it needs a newer worker."""

    execution: ToolExecution
    tool: Tool[..., Any] | None
    arguments: dict[str, Any] = field(default_factory=dict)  # what the function is called with
    normalised: dict[str, Any] | None = None  # the same as data, with every default. None if they are invalid
    refusal: Result | None = None
    needs_approval: bool = False
    mended: dict[str, Any] | None = None  # what the model wrote, without its slips. None if it could not be read
    edits: dict[str, Any] | None = None  # the approver's, as far as they were known when it was validated
    is_overtaken: bool = False  # another tool has had an effect since then

    @property
    def is_outdated(self) -> bool:
        """Whether an approver has changed its arguments, or a `when` that reads data might now ask for one."""
        if self.edits != self.execution.edited_arguments:
            return True
        is_unasked = not (self.needs_approval or self.execution.started_at)
        return self.is_overtaken and is_unasked and bool(self.tool and self.tool.when_takes_context)

    @property
    def is_for_background(self) -> bool:
        """Whether it is to be submitted. A reasoning step's caller is waiting for the result, so it gets it."""
        if not (self.tool and self.tool.background) or self.execution.background:
            return False
        return not self.execution.turn.agent_name.startswith(BUILT_PREFIX)

    @property
    def timeout(self) -> float | None:
        return self.tool.timeout if self.tool else None

    @property
    def meant(self) -> dict[str, Any]:
        return self.execution.arguments if self.mended is None else self.mended

    def repeats(self, other: "ValidatedCall") -> bool:
        if self.execution.tool_name != other.execution.tool_name:
            return False
        if other.edits and self.execution.arguments == other.execution.arguments:
            return True
        if self.normalised is None or other.normalised is None:
            return self.execution.arguments == other.execution.arguments or self.meant == other.meant
        return are_the_same(self.normalised, other.normalised, self.meant, other.meant)


def validate_call(turn: Turn, execution: ToolExecution, agent: Agent, snapshot: Snapshot) -> ValidatedCall:
    name = execution.tool_name
    if name not in (offered := [spec["name"] for spec in snapshot.tools]):
        refusal = Result.failure("unknown_tool", f"There is no tool {name!r}. {suggest(name, offered)}")
        return ValidatedCall(execution, None, refusal=refusal, edits=execution.edited_arguments)
    return read_call(turn, execution, agent)


def read_call(turn: Turn, execution: ToolExecution, agent: Agent) -> ValidatedCall:
    """As this agent's tool reads it, whichever turn made the tool call."""
    call = ValidatedCall(execution, agent.all_tools.get(execution.tool_name), edits=execution.edited_arguments)
    if call.tool is None:
        return call
    try:
        if call.tool.when_takes_context:
            with project_code_with_context(turn, execution.pk) as context:
                _validate(call, call.tool, context)
        else:
            with project_code(turn):
                _validate(call, call.tool, None)
    except Exception as error:
        if is_crash(error):
            raise
        call.refusal = failure_of(execution, error)
    return call


def _validate(call: ValidatedCall, tool: Tool[..., Any], context: ToolContext | None) -> None:
    written = call.execution.written_arguments
    shown = call.execution.validated_arguments  # to an approver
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
    call.needs_approval = tool.needs_approval(complete, context)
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
