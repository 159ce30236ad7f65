from copy import copy

from agentkit.definitions.context import ToolContext
from agentkit.models import Turn


def context_for(turn: Turn, idempotency_key: str) -> ToolContext:
    """Read afresh, since a turn may have waited for days. The rows are copies, which user code can't harm."""
    turn, conversation = copy(turn), copy(turn.conversation)
    conversation._state.fields_cache.clear()
    turn.conversation = conversation
    return ToolContext(
        user=conversation.owner,
        tenant=conversation.tenant,
        subject=conversation.subject,
        conversation=conversation,
        turn=turn,
        idempotency_key=idempotency_key,
    )
