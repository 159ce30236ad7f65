"""The admin reads rows, and changes them only through the verbs."""

from agentkit.admin import approvals, conversations, messages, model_calls, tool_executions, turns, usage  # noqa: F401
