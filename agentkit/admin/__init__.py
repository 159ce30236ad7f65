"""The admin reads rows, and changes them only through the verbs."""

from agentkit.admin import (
    approvals,
    conversations,
    decisions,
    deliveries,
    groups,
    health,
    messages,
    model_calls,
    ratings,
    replays,
    stores,
    take_over,
    tool_executions,
    turns,
    usage,
)
