"""The admin reads rows, and changes them only through the verbs."""

from agentkit.admin import (
    approvals,
    conversations,
    decisions,
    groups,
    messages,
    model_calls,
    stores,
    tool_executions,
    turns,
    usage,
)
