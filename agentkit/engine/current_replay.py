"""The replay whose code is running, so that a conversation which that code starts is part of it."""

from contextvars import ContextVar

result_id: ContextVar[str | None] = ContextVar("agentkit_replay", default=None)
