"""The lock order: the conversation, then its turns, then spending counters."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from django.db.models import Model, QuerySet, Subquery

from agentkit.models import Conversation, Turn, db
from agentkit.models.fields import DatabaseNow

M = TypeVar("M", bound=Model)


def for_update(rows: QuerySet[M], *, skip_locked: bool = False) -> QuerySet[M]:
    features = db.connection().features
    return rows.order_by().select_for_update(
        skip_locked=skip_locked and features.has_select_for_update_skip_locked,
        no_key=features.has_select_for_no_key_update,  # so that rows which point here can still be written
    )


def lock_conversation(conversation_id: str | Subquery, *, skip_locked: bool = False) -> Conversation:
    rows = for_update(Conversation.objects.all(), skip_locked=skip_locked)
    return rows.annotate(locked_at=DatabaseNow()).get(pk=conversation_id)  # type: ignore[no-redef]


@contextmanager
def locked_turn(turn_id: str, *, skip_locked: bool = False) -> Iterator[Turn | None]:
    """A transaction that holds a turn and its conversation. None if it was deleted, or is being skipped."""
    with db.atomic():
        turn = None
        rows = Turn.objects.filter(pk=turn_id).order_by()
        try:
            conversation = lock_conversation(Subquery(rows.values("conversation")), skip_locked=skip_locked)
            turn = for_update(rows, skip_locked=skip_locked).get()
            turn.conversation = conversation
        except (Conversation.DoesNotExist, Turn.DoesNotExist):
            pass
        yield turn
