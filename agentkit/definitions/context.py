from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentkit.models import Conversation, Turn


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """Who a tool is working for. It comes from the conversation's row, so the model can set none of it."""

    user: Any
    tenant: str
    subject: Any
    conversation: Conversation
    turn: Turn
    idempotency_key: str
