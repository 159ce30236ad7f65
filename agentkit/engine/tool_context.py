"""What user code is told about its turn. It is read afresh, since a turn may have waited for days."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

from django.contrib.auth import get_user_model

from agentkit.definitions.context import ToolContext
from agentkit.engine import turn_context
from agentkit.engine.crashes import ClaimLost
from agentkit.models import Conversation, Turn
from agentkit.sql import django_internals
from agentkit.sql.prepared import Prepared, Read

_ALONE = Prepared(Conversation, lambda pk: Conversation.objects.filter(pk=pk))
_WITH_OWNER = Prepared(Conversation, lambda pk: Conversation.objects.filter(pk=pk).select_related("owner"))


def conversation_of(turn: Turn) -> Read[Conversation]:
    """The engine's part of a context. The owner is left out if it may be visible only inside TURN_CONTEXT."""
    return (_ALONE if turn_context.touches_connections() else _WITH_OWNER)(turn.conversation_id)


@contextmanager
def project_code_with_context(turn: Turn, idempotency_key: str = "") -> Iterator[ToolContext]:
    found = conversation_of(turn).fetch()
    with turn_context.project_code(turn):
        yield context_from(found, turn, idempotency_key or turn.pk)


def context_from(found: list[Conversation], turn: Turn, idempotency_key: str, *, subject: bool = True) -> ToolContext:
    """From the rows of `conversation_of`, inside TURN_CONTEXT. The turn is a copy, which user code can't harm."""
    if not found:
        raise ClaimLost
    conversation = copy(found[0])
    turn = copy(turn)
    # It may have been read by the statement that added a message.
    conversation.last_message_sequence = max(
        conversation.last_message_sequence, turn.conversation.last_message_sequence
    )
    turn.conversation = conversation
    return ToolContext(
        user=_owner(conversation),
        tenant=conversation.tenant,
        subject=conversation.subject if subject else None,
        conversation=conversation,
        turn=turn,
        idempotency_key=idempotency_key,
    )


def _owner(conversation: Conversation) -> Any:
    if conversation.owner_id is not None and not django_internals.has_loaded(conversation, "owner"):
        users = get_user_model()._base_manager.using(conversation._state.db)  # never a replica
        django_internals.set_loaded(conversation, "owner", users.filter(pk=conversation.owner_id).first())
    return conversation.owner
