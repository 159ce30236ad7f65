"""Deleting a conversation safely, however the deletion began: its own, its owner's, or a queryset's.

These are signal receivers because nothing else is called inside the transaction of every such cascade.
"""

from contextlib import suppress
from typing import Any

from agentkit.engine.locks import locked_conversation
from agentkit.engine.transitions import turns
from agentkit.models import Attachment, Conversation, Decision, GroupState, ModelCall, ToolExecution, db


def empty_conversation(instance: Conversation, **_: Any) -> None:
    with suppress(Conversation.DoesNotExist), locked_conversation(instance.pk) as conversation:
        # Newest first, so that ending one promotes no other.
        for turn in conversation.turns.unended().filter(absorbed_by=None).order_by("-sequence"):
            turns.cancel(turn)
        ModelCall.objects.filter(turn__conversation=conversation).update(turn=None, snapshot=None, error_detail="")
        decided = ToolExecution.objects.filter(turn__conversation=conversation).exclude(decided_at=None)
        Decision.objects.record_missing(list(decided.select_related("turn__conversation")))
        # Django listed the rows to delete before the lock was held, so a worker may have added more.
        conversation.children.all().delete()
        conversation.messages.all().delete()
        conversation.turns.all().delete()
        conversation.snapshots.all().delete()
        conversation.memory_blocks.all().delete()
        conversation.boards.all().delete()
        GroupState.objects.filter(conversation=conversation).delete()


def empty_owner(instance: Any, **_: Any) -> None:
    """Conversations first: once their turns are revoked, no tool can add to the rest."""
    for rows in ("conversations", "groups", "memory_blocks", "boards"):
        getattr(instance, f"agentkit_{rows}").all().delete()


def delete_file(instance: Attachment, **_: Any) -> None:
    db.on_commit(instance.delete_from_storage)
