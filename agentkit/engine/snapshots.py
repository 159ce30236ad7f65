"""The start of a turn's prompt, fixed when the turn first runs."""

import hashlib
from collections.abc import Iterable, Sequence

from agentkit.definitions.agents import Agent
from agentkit.definitions.context import ToolContext
from agentkit.models import Conversation, Message, Snapshot, ToolExecution
from agentkit.models.prepared import Prepared
from agentkit.text import clean, dumps

_FIELDS = ("instructions", "notes", "tools", "tool_calling")
_BY_DIGEST = Prepared(Snapshot, lambda pk, digest: Snapshot.objects.filter(conversation=pk, digest=digest))


def draft(agent: Agent, context: ToolContext) -> Snapshot:
    """Calls the project's own code, so it is done outside any transaction."""
    instructions = [
        agent.instructions(context) if callable(agent.instructions) else agent.instructions,
        *(toolkit.instructions(context) for toolkit in agent.all_toolkits),
        agent.output_type and agent.output_type.instructions,
    ]
    return Snapshot(
        instructions=_joined(instructions),
        notes=_joined(toolkit.notes(context) for toolkit in agent.all_toolkits),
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


def store(snapshot: Snapshot, conversation: Conversation) -> Snapshot:
    if not snapshot._state.adding:
        return snapshot
    fields = {name: getattr(snapshot, name) for name in _FIELDS}
    digest = hashlib.sha256(dumps(fields).encode()).hexdigest()
    # Under the conversation's lock, so there is no race to lose.
    for stored in _BY_DIGEST.instances(conversation.pk, digest):
        return stored
    return Snapshot(conversation=conversation, digest=digest, **fields).insert()
