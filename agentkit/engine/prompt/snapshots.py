"""The start of a turn's prompt, fixed when the turn first runs."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager

from agentkit.definitions.agents import Agent
from agentkit.definitions.context import ToolContext
from agentkit.models import Conversation, Message, Snapshot, ToolExecution
from agentkit.sql.prepared import Prepared
from agentkit.text import clean, dumps

_FIELDS = ("instructions", "notes", "tools", "tool_calling")
_STORED = Prepared(Snapshot, lambda pk: Snapshot.objects.filter(conversation=pk).values_list("digest", "pk"))


def draft(agent: Agent, project_code: Callable[[], AbstractContextManager[ToolContext]]) -> Snapshot:
    """Calls the project's own code, so it is done outside any transaction."""
    instructions: list[object] = [agent.instructions]
    notes = []
    if not isinstance(agent.instructions, str) or agent.all_toolkits:  # many agents need no context
        with project_code() as context:
            own = agent.instructions(context) if callable(agent.instructions) else agent.instructions
            # Joined here, since what they return may be lazy.
            instructions = [_joined([own, *(toolkit.instructions(context) for toolkit in agent.all_toolkits)])]
            notes = [_joined(toolkit.notes(context) for toolkit in agent.all_toolkits)]
    return Snapshot(
        instructions=_joined([*instructions, agent.output_type and agent.output_type.instructions]),
        notes=_joined(notes),
        tools=[tool.spec() for tool in agent.all_tools.values() if not tool.locked],
        tool_calling=agent.tool_calling,
    )


def _joined(parts: Iterable[object]) -> str:
    return clean("\n\n".join(str(part) for part in parts if part))


def with_unlocked(snapshot: Snapshot, agent: Agent, history: Sequence[Message]) -> Snapshot:
    """The same snapshot, or a new one if the history has unlocked tools that it lacks."""
    if not any(tool.locked for tool in agent.all_tools.values()):
        return snapshot
    unlocked: set[str] = set()
    for execution in (message.tool_execution for message in history):
        tool = agent.all_tools.get(execution.tool_name) if execution else None
        if execution and tool and tool.unlocks and execution.status == ToolExecution.Status.COMPLETED:
            unlocked.update(tool.unlocks(execution.arguments))
    unlocked -= {spec["name"] for spec in snapshot.tools}
    added = [tool.spec() for name, tool in agent.all_tools.items() if name in unlocked]
    if not added:
        return snapshot
    return Snapshot(**{name: getattr(snapshot, name) for name in _FIELDS} | {"tools": [*snapshot.tools, *added]})


def ids_by_digest(conversation: Conversation) -> dict[str, str]:
    return dict(_STORED(conversation.pk).fetch())


def store(snapshot: Snapshot, conversation: Conversation, stored: dict[str, str]) -> Snapshot:
    """`stored` is from `ids_by_digest`. Only the active turn's worker adds to them, so there is no race to lose."""
    if not snapshot._state.adding:
        return snapshot
    fields = {name: getattr(snapshot, name) for name in _FIELDS}
    digest = hashlib.sha256(dumps(fields).encode()).hexdigest()
    snapshot = Snapshot(conversation=conversation, digest=digest, **fields)
    if digest in stored:
        snapshot.pk = stored[digest]
        snapshot._state.adding = False
    else:
        stored[digest] = snapshot.insert().pk
    return snapshot
