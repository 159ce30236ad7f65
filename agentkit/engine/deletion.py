"""Deleting a conversation safely, however the deletion began: its own, its owner's, or a queryset's.

These are signal receivers because nothing else is called inside the transaction of every such cascade.
"""

from contextlib import suppress
from typing import Any

from django.utils import timezone

from agentkit.engine.locks import hold_deliveries_of, locked_conversation
from agentkit.engine.transitions import hands, ledger, turns
from agentkit.models import Attachment, Conversation, Decision, GroupState, ModelCall, ReplayResult, ToolExecution
from agentkit.sql import transactions
from agentkit.streaming import bus


def empty_conversation(instance: Conversation, **_: Any) -> None:
    hold_deliveries_of(instance)
    with suppress(Conversation.DoesNotExist), locked_conversation(instance.pk) as conversation:
        with ledger.settling_after_commit():
            turns.cancel_all(conversation)
        bus.notify_after_commit(conversation.pk)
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
    _remove_as_staff(instance)


def _remove_as_staff(user: Any) -> None:
    """What they wrote stays in each transcript, without their name. What they held waits for a colleague."""
    for pk in user.agentkit_held_conversations.values_list("pk", flat=True):
        with suppress(Conversation.DoesNotExist), locked_conversation(pk) as conversation:
            if conversation.held_by_id == user.pk:
                hands.wait_for_person(conversation)
    user.agentkit_messages.update(author_name="")
    # The column has no constraint to clear it, and no index: the status leads to the few rows that can have it.
    ToolExecution.objects.filter(status=ToolExecution.Status.INTERRUPTED, checked_by=user.pk).update(checked_by=None)


def empty_replay(instance: ReplayResult, **_: Any) -> None:
    """A worker may have started it since Django listed the rows. The update waits for one, and keeps out the next."""
    ReplayResult.objects.filter(pk=instance.pk).unstarted().update(started_at=timezone.now())
    Conversation.objects.filter(replay=instance.pk).top_level().delete()


def delete_file(instance: Attachment, **_: Any) -> None:
    transactions.on_commit(instance.delete_from_storage)
