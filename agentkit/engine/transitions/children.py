"""Starting a child turn. It is done in its parent's transaction, so a crash can neither lose it nor repeat it."""

from typing import Any

from agentkit.definitions.budget import Budget
from agentkit.engine.transitions import turns
from agentkit.models import Conversation, ToolExecution, Turn


def depth_left(turn: Turn, budget: Budget) -> int:
    return int(min(turn.options.get("depth_left", budget.depth), budget.depth))


def shared_limits(turn: Turn, budget: Budget) -> list[dict[str, Any]]:
    """The token and cost budgets that bind a turn: its own, and those of its ancestors."""
    own = {"turn": turn.pk, "tokens": budget.tokens, "cost": None if budget.cost is None else str(budget.cost)}
    return [*turn.options.get("limits", []), *([] if budget.tokens is None and budget.cost is None else [own])]


def open_conversation(parent: Conversation, agent_name: str, **fields: Any) -> Conversation:
    shared = {name: getattr(parent, name) for name in ("owner_id", "tenant", "subject_type_id", "subject_id")}
    fields["internal"] = fields.get("internal") or parent.internal
    conversation = Conversation.objects.create(
        agent_name=agent_name, parent=parent, root_id=parent.root_id or parent.pk, **shared, **fields
    )
    conversation.locked_at = parent.locked_at
    return conversation


def spawn(
    parent: Turn,
    budget: Budget,
    conversation: Conversation,
    *,
    input: str,
    model: str,
    execution: ToolExecution | None = None,
    **options: Any,
) -> Turn:
    if not parent.has_children:
        parent.write(has_children=True)
    inherited = {
        "ledger": parent.options.get("ledger", ""),
        "depth_left": depth_left(parent, budget) - 1,
        "limits": shared_limits(parent, budget),
    }
    return turns.enqueue(
        conversation,
        agent_name=conversation.agent_name,
        input=input,
        model=model,
        options=inherited | options,
        parent_turn=parent,
        parent_tool_execution=execution,
        root_turn_id=parent.root_turn_id or parent.pk,
    )
