"""The lock order: the root conversation, then turns, then spending counters."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from django.db.models import CharField, Model, QuerySet, Subquery
from django.db.models.functions import Coalesce

from agentkit.models import Conversation, Turn, db
from agentkit.models.fields import DatabaseNow

M = TypeVar("M", bound=Model)


def for_update(rows: QuerySet[M], *, skip_locked: bool = False) -> QuerySet[M]:
    features = db.connection().features
    return rows.order_by().select_for_update(
        skip_locked=skip_locked and features.has_select_for_update_skip_locked,
        no_key=features.has_select_for_no_key_update,  # so that rows which point here can still be written
    )


def lock_conversation(conversation_id: str, *, skip_locked: bool = False) -> Conversation:
    return _lock(Conversation.objects.filter(pk=conversation_id), skip_locked=skip_locked)


def _lock(one: QuerySet[Conversation], *, skip_locked: bool) -> Conversation:
    """A whole tree has one lock, its root's row, so that parents and children can never deadlock."""
    rows = for_update(Conversation.objects.all(), skip_locked=skip_locked)
    top = Subquery(one.values(top=Coalesce("root", "id", output_field=CharField())))
    root = rows.annotate(now=DatabaseNow(), wanted=Subquery(one.values("id"))).get(pk=top)
    conversation = root if root.pk == root.wanted else one.get()
    conversation.locked_at = root.now
    return conversation


@contextmanager
def locked_turn(turn_id: str, *, skip_locked: bool = False) -> Iterator[Turn | None]:
    """A transaction that holds a turn and its conversation. None if it was deleted, or is being skipped."""
    with db.atomic():
        turn = None
        rows = Turn.objects.filter(pk=turn_id).order_by()
        try:
            conversation = _lock(Conversation.objects.filter(turns=turn_id), skip_locked=skip_locked)
            turn = for_update(rows, skip_locked=skip_locked).get()
            turn.conversation = conversation
        except (Conversation.DoesNotExist, Turn.DoesNotExist):
            pass
        yield turn


def relative(locked: Turn, turn_id: str) -> Turn:
    """Another turn of the same tree, which the lock that is held covers too."""
    turn = Turn.objects.select_related("conversation").get(pk=turn_id)
    turn.conversation.locked_at = locked.conversation.locked_at
    return turn
