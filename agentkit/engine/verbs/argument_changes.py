"""An approver's changes to a tool call's arguments. Checking them runs validators, so no lock may be held."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from django.utils.translation import gettext

from agentkit.definitions import registry
from agentkit.definitions.approved import as_shown
from agentkit.definitions.tools import Tool
from agentkit.engine.tool_context import context_from
from agentkit.engine.turn_context import call_for_verb
from agentkit.engine.verbs import inputs
from agentkit.exceptions import Conflict, InvalidInput, ToolError, shorten
from agentkit.models import Conversation, ToolExecution
from agentkit.text import dumps, jsonable


@dataclass(frozen=True)
class Edit:
    changes: dict[str, Any]  # as the approver gave them
    before: dict[str, Any]  # all the validated arguments
    after: dict[str, Any]


def editable(execution: ToolExecution) -> list[str]:
    """As with who may decide, this follows the code as it is now. But a `tools` function isn't run for each listing."""
    if tool := registry.tool_of(execution.turn.agent_name, execution.tool_name):
        return tool.editable
    agent = registry.agents.get(execution.turn.agent_name)
    return list(execution.approval_editable or ()) if agent and agent.chooses_tools else []


def read(execution: ToolExecution, arguments: object) -> Edit:
    """Values that are as they were shown may be among `arguments`, and are no change."""
    shown = execution.arguments_to_approve
    given = inputs.metadata(arguments, "arguments")
    unchanged = (shown, execution.written_arguments)
    changes = {name: value for name, value in given.items() if not any(_has(each, name, value) for each in unchanged)}
    if not changes:
        return Edit({}, shown, shown)
    allowed = editable(execution)
    for name in changes:
        if name not in allowed:
            message = gettext("The argument {name!r} can't be edited. Those that can: {names}.")
            raise InvalidInput(
                message.format(name=shorten(name), names=", ".join(allowed) or gettext("none")), field="arguments"
            )
    tool = registry.tool_of(execution.turn.agent_name, execution.tool_name) or _chosen_tool(execution)
    if tool is None or not set(changes) <= set(tool.editable):
        raise _outdated()
    try:
        after = call_for_verb(execution.turn, partial(_validate, tool, execution, changes))
    except ToolError as error:
        if error.code == "approval_outdated":
            raise _outdated() from error
        raise _invalid(error) from error
    except ValueError as error:
        raise _invalid(error) from error
    return Edit({} if dumps(after) == dumps(shown) else changes, shown, after)


def _chosen_tool(execution: ToolExecution) -> Tool[..., Any] | None:
    turn = execution.turn
    agent = registry.agents[turn.agent_name]
    # Without its owner, who may be visible only inside TURN_CONTEXT.
    conversation_rows = list(Conversation.objects.filter(pk=turn.conversation_id))
    chosen = call_for_verb(turn, lambda: agent.with_tools_for(context_from(conversation_rows, turn, turn.pk)))
    return chosen.all_tools.get(execution.tool_name)


def _validate(tool: Tool[..., Any], execution: ToolExecution, changes: dict[str, Any]) -> dict[str, Any]:
    """Only the changed values are taken from this validation. The others stay as the approver saw them."""
    shown = execution.arguments_to_approve
    meant, _ = as_shown(tool, execution.written_arguments, shown)
    meant, validated = tool.read(meant | changes)
    now = jsonable(tool.normalise(tool.with_defaults(validated), meant))
    after = shown | {name: now[name] for name in changes if name in now}
    as_shown(tool, execution.written_arguments | changes, after)  # as the worker will
    return after


def _has(arguments: dict[str, Any], name: str, value: Any) -> bool:
    return (
        name in arguments and arguments[name] == value and isinstance(arguments[name], bool) == isinstance(value, bool)
    )


def _outdated() -> Conflict:
    return Conflict(gettext("The tool has changed since this call was made, so it can't be edited."))


def _invalid(error: Exception) -> InvalidInput:
    return InvalidInput(gettext("The edited arguments are invalid: {error}").format(error=error), field="arguments")
