"""What user code is told about its turn. It is read afresh, since a turn may have waited for days."""

from copy import copy

from agentkit.definitions.context import ToolContext
from agentkit.engine.runner.claims import ClaimLost
from agentkit.models import Conversation, Turn
from agentkit.models.prepared import Prepared

WITH_OWNER = Prepared(Conversation, lambda pk: Conversation.objects.filter(pk=pk).select_related("owner"))


def context_for(turn: Turn, idempotency_key: str) -> ToolContext:
    return context_from(WITH_OWNER(turn.conversation_id).fetch(), turn, idempotency_key)


def context_from(found: list[Conversation], turn: Turn, idempotency_key: str, *, subject: bool = True) -> ToolContext:
    """From the rows of `WITH_OWNER`. The turn is a copy, which user code can't harm."""
    if not found:
        raise ClaimLost
    conversation, turn = found[0], copy(turn)
    # It may have been read by the statement that added a message.
    conversation.last_message_sequence = max(
        conversation.last_message_sequence, turn.conversation.last_message_sequence
    )
    turn.conversation = conversation
    return ToolContext(
        user=conversation.owner,
        tenant=conversation.tenant,
        subject=conversation.subject if subject else None,
        conversation=conversation,
        turn=turn,
        idempotency_key=idempotency_key,
    )
