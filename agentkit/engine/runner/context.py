from copy import copy

from django.contrib.auth import get_user_model

from agentkit.definitions.context import ToolContext
from agentkit.engine.runner.claims import ClaimLost
from agentkit.models import Conversation, Turn
from agentkit.models.prepared import Prepared

_User = get_user_model()
_CONVERSATION = Prepared(Conversation, lambda pk: Conversation.objects.filter(pk=pk))
_OWNER = Prepared(_User, lambda pk: _User._base_manager.filter(agentkit_conversations=pk))


def context_for(turn: Turn, idempotency_key: str, *, is_only_for_checks: bool = False) -> ToolContext:
    """Read afresh, since a turn may have waited for days. The rows are copies, which user code can't harm."""
    turn = copy(turn)
    if not (
        found := [copy(turn.conversation)] if is_only_for_checks else _CONVERSATION.instances(turn.conversation_id)
    ):
        raise ClaimLost
    turn.conversation = conversation = found[0]
    if conversation.owner_id is not None and (owners := _OWNER.instances(conversation.pk)):
        conversation.owner = owners[0]
    return ToolContext(
        user=conversation.owner,
        tenant=conversation.tenant,
        subject=None if is_only_for_checks else conversation.subject,
        conversation=conversation,
        turn=turn,
        idempotency_key=idempotency_key,
    )
