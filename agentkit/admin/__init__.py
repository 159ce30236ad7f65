"""The admin reads rows, and changes them only through the verbs. It also edits groups and deletes replay runs."""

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
