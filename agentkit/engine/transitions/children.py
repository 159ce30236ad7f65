"""Starting a child turn. It is done in its parent's transaction, so a crash can neither lose it nor repeat it."""

from dataclasses import replace
from typing import Any

from agentkit.definitions.budget import Budget
from agentkit.engine.transitions import turns
from agentkit.models import Conversation, ToolExecution, Turn
from agentkit.models.engine_keys import NO_OPTIONS, SharedLimit, TurnOptions

_INHERITED = ("owner_id", "tenant", "subject_type_id", "subject_id", "replay_id")


def depth_left(turn: Turn, budget: Budget) -> int:
    inherited = turn.engine_options.depth_left
    return int(budget.depth if inherited is None else min(inherited, budget.depth))


def shared_limits(turn: Turn, budget: Budget) -> list[SharedLimit]:
    """The token and cost budgets that bind a turn: those of its ancestors, and its own."""
    limits = list(turn.engine_options.limits or ())
    if budget.tokens is not None or budget.cost is not None:
        cost = None if budget.cost is None else str(budget.cost)
        limits.append({"turn": turn.pk, "tokens": budget.tokens, "cost": cost})
    return limits


def open_conversation(parent: Conversation, agent_name: str, **fields: Any) -> Conversation:
    shared = {name: getattr(parent, name) for name in _INHERITED}
    fields["internal"] = fields.get("internal") or parent.internal
    conversation = Conversation.objects.create(
        agent_name=agent_name, parent=parent, root_id=parent.top_id, **shared, **fields
    )
    conversation.locked_at = parent.locked_at
    return conversation


def as_replayed(agent_name: str, definition: dict[str, Any] | None) -> dict[str, Any]:
    """A release that knows nothing of replays would run their tools. It can't build this, so it leaves the turn."""
    return {"kind": "replayed", "agent": agent_name, "of": definition}


def spawn(
    parent: Turn,
    budget: Budget,
    conversation: Conversation,
    *,
    input: str,
    model: str,
    execution: ToolExecution | None = None,
    options: TurnOptions = NO_OPTIONS,
) -> Turn:
    if not parent.has_children:
        parent.write(has_children=True)
    options = replace(
        options,
        ledger=options.ledger or parent.engine_options.ledger or "",
        depth_left=depth_left(parent, budget) - 1,
        limits=shared_limits(parent, budget),
        done_before=parent.engine_options.done_before,
    )
    if conversation.is_replay:
        options = replace(options, definition=as_replayed(conversation.agent_name, options.definition))
    return turns.enqueue(
        conversation,
        options,
        agent_name=conversation.agent_name,
        input=input,
        model=model,
        parent_turn=parent,
        parent_tool_execution=execution,
        root_turn_id=parent.root_turn_id or parent.pk,
    )
