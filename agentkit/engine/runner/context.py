from copy import copy

from agentkit.definitions.context import ToolContext
from agentkit.engine.runner.claims import ClaimLost
from agentkit.models import Conversation, Turn
from agentkit.models.prepared import Prepared

_CONVERSATION = Prepared(Conversation, lambda pk: Conversation.objects.filter(pk=pk))


def context_for(turn: Turn, idempotency_key: str) -> ToolContext:
    """Read afresh, since a turn may have waited for days. The rows are copies, which user code can't harm."""
    turn = copy(turn)
    if not (found := _CONVERSATION.instances(turn.conversation_id)):
        raise ClaimLost
    turn.conversation = conversation = found[0]
    return ToolContext(
        user=conversation.owner,
        tenant=conversation.tenant,
        subject=conversation.subject,
        conversation=conversation,
        turn=turn,
        idempotency_key=idempotency_key,
    )
