"""The lock order: a tenant's limit or deliveries, the root conversation, then turns, then spending counters.

A whole tree has one lock, its root's row, so parents and children can never deadlock.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db.models import CharField, QuerySet, Subquery
from django.db.models.functions import Coalesce

from agentkit.definitions.listeners import listeners
from agentkit.models import Conversation, Delivery, ToolExecution, Turn
from agentkit.models.fields import DatabaseNow, DatabaseNowExactly
from agentkit.sql import transactions
from agentkit.sql.locking import for_update
from agentkit.sql.prepared import Prepared


def _root_of(one: QuerySet[Conversation], *, skip_locked: bool = False) -> QuerySet[Any]:
    top = Subquery(one.values(top=Coalesce("root", "id", output_field=CharField()))[:1])
    clock = {"locked_at": DatabaseNow()}
    return for_update(Conversation.objects.filter(pk=top).annotate(**clock), skip_locked=skip_locked)


def _for_turn(*, skip: bool) -> tuple[Prepared[Conversation], Prepared[Turn]]:
    return (
        Prepared(Conversation, lambda pk: _root_of(Conversation.objects.filter(turns=pk), skip_locked=skip)),
        Prepared(
            Turn, lambda pk: for_update(Turn.objects.filter(pk=pk).annotate(now=DatabaseNowExactly()), skip_locked=skip)
        ),
    )


_ROOT = Prepared(Conversation, lambda pk: _root_of(Conversation.objects.filter(pk=pk)))
_FOR_TURN = {skip: _for_turn(skip=skip) for skip in (False, True)}


@contextmanager
def locked_conversation(conversation_id: str) -> Iterator[Conversation]:
    """A transaction that holds a conversation."""
    with transactions.atomic(_ROOT(conversation_id)) as (roots,):
        if not roots:
            raise Conversation.DoesNotExist(f"Conversation {conversation_id} has been deleted.")
        yield _beneath(roots[0], conversation_id)


def hold_deliveries_of(conversation: Conversation) -> None:
    """Before the conversation's lock, in a transaction that will delete it. An atomic listener takes them so too."""
    if listeners:
        top = conversation.top_id
        turns = Turn.objects.filter(
            conversation__in=[top, *Conversation.objects.filter(root=top).values_list("pk", flat=True)]
        )
        list(for_update(Delivery.objects.filter(turn__in=turns)).order_by("pk").values_list("pk"))


def _beneath(root: Conversation, conversation_id: str) -> Conversation:
    conversation = root if root.pk == conversation_id else Conversation.objects.get(pk=conversation_id)
    conversation.locked_at = root.locked_at
    return conversation


@contextmanager
def locked_turn(turn_id: str, *, skip_locked: bool = False) -> Iterator[Turn | None]:
    """A transaction that holds a turn and its conversation. None if it was deleted, or is being skipped."""
    lock_root, lock_turn = _FOR_TURN[skip_locked]
    # One that skips the root must leave the turn alone, or the root's holder would skip that in its turn.
    together = [] if skip_locked else [lock_turn(turn_id)]
    with transactions.atomic(lock_root(turn_id), *together) as (roots, *others):
        turns: list[Any] = lock_turn(turn_id).fetch() if skip_locked and roots else next(iter(others), [])
        turn = turns[0] if roots and turns else None
        if turn:
            turn.conversation = _beneath(roots[0], turn.conversation_id)
            turn.conversation.locked_at = turn.now
        yield turn


@contextmanager
def locked_lead(turn: Turn) -> Iterator[Turn]:
    """A transaction that holds a turn, and gives the one that absorbed it if there is one."""
    with locked_turn(turn.pk) as locked:
        if locked is None:
            raise Turn.DoesNotExist(f"Turn {turn.pk} has been deleted.")
        yield locked.conversation.turns.get(pk=locked.absorbed_by_id) if locked.absorbed_by_id else locked


def relative(locked: Turn, turn_id: str) -> Turn:
    """Another turn of the same tree, which the lock that is held covers too."""
    turn = Turn.objects.select_related("conversation").get(pk=turn_id)
    turn.conversation.locked_at = locked.conversation.locked_at
    return turn


def root_of(locked: Turn) -> Turn:
    return relative(locked, locked.root_turn_id) if locked.root_turn_id else locked


@contextmanager
def locked_execution(execution: ToolExecution) -> Iterator[ToolExecution]:
    """A transaction that holds a tool execution, which is read again, with its `turn_in_charge`."""
    with locked_turn(execution.turn_id) as turn:
        if turn is None:
            raise ToolExecution.DoesNotExist(f"Tool execution {execution.pk} has been deleted.")
        locked = turn.tool_executions.get(pk=execution.pk)
        if locked.background:
            locked.child_turn.conversation.locked_at = turn.conversation.locked_at
        yield locked
