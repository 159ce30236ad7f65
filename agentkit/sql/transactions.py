"""Transactions that a frozen process can't hold for ever."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from django.db import Error, transaction
from django.db.models import Model

from agentkit.conf import settings
from agentkit.sql import django_internals
from agentkit.sql.batch import Batch
from agentkit.sql.database import connection, turn_table
from agentkit.sql.prepared import Read
from agentkit.sql.retries import discard_if_broken, is_transient
from agentkit.sql.statements import Statement

T = TypeVar("T")


@contextmanager
def atomic(*reads: Read[Any]) -> Iterator[list[list[Any]]]:
    """Yields the rows of `reads`, which share the round trip that sets the transaction up."""
    current = connection()
    if (batch := Batch.of(current)) and batch.needs_no_savepoints:
        yield batch.send([read.statement(current) for read in reads]) if reads else []
        return

    def begin() -> tuple[ExitStack, list[list[Any]]]:
        with ExitStack() as stack:
            rows = _enter(stack, current).send([read.statement(current) for read in reads])
            return stack.pop_all(), rows

    try:
        begun, rows = begin()
    except Error as error:
        # Nothing has been done yet, so a connection that died while idle can simply be replaced.
        if not is_transient(error) or current.in_atomic_block:
            raise
        discard_if_broken()
        begun, rows = begin()
    with begun:
        yield rows


@contextmanager
def all_or_nothing() -> Iterator[None]:
    """A transaction in which no error is caught, so that the `atomic` blocks inside it need no savepoints."""
    with atomic():
        make_no_more_savepoints()
        yield


@contextmanager
def assuming(*premises: Read[Any]) -> Iterator[None]:
    """A transaction that takes it on trust that these locking queries will each find a row.

    They are asked before anything else is sent, and `Outdated` is raised if one doesn't. So a transaction that only
    writes needs no answer until its end, and on PostgreSQL it is one statement. It can't be inside another.
    """
    with ExitStack() as stack:
        _enter(stack, connection(), premises)
        yield


def also_assume(premise: Read[Any]) -> bool:
    """One more for `assuming`, after the others. False if this is no such transaction, or has asked them already."""
    return _batch().assume(premise.statement(connection()))


def add_to(table: type[Model], pk: str, **amounts: Any) -> None:
    """Add to some of a row's columns, after this transaction's other writes."""
    _batch().add_to(table, pk, amounts)


def unsent_additions(table: type[Model], pk: str) -> Mapping[str, Any]:
    """What `add_to` has yet to add to each column, which a premise won't see."""
    return _batch().unsent_additions(table, pk)


def make_no_more_savepoints() -> None:
    """For the rest of a transaction in which no error will be caught."""
    _batch().needs_no_savepoints = True


def read_last(read: Read[T]) -> list[T]:
    """A list that gets the row, if there is one, as this transaction ends. That costs no round trip."""
    return _batch().read_last(read.statement(connection()))


def _batch() -> Batch:
    batch = Batch.of(connection())
    assert batch, "only for use inside one of these transactions"
    return batch


def _enter(stack: ExitStack, current: Any, premises: Sequence[Read[Any]] = ()) -> Batch:
    # The timeouts of someone else's transaction are theirs to choose.
    is_ours = not current.in_atomic_block
    idle_limit = max(settings.STALE_AFTER, 1)
    setup = []
    if is_ours and current.vendor == "mysql":
        _execute(current, f"SET @agentkit_wait = @@wait_timeout, SESSION wait_timeout = {math.ceil(idle_limit)}")
        stack.callback(_restore_wait_timeout, current)
    stack.enter_context(transaction.atomic(current.alias, durable=bool(premises)))
    if is_ours and current.vendor == "mysql":
        # Before the other callbacks, which may be slow enough to run into the short timeout.
        transaction.on_commit(lambda: _restore_wait_timeout(current), using=current.alias)
    elif is_ours and current.vendor == "postgresql":
        setup = [Statement(f"SET LOCAL idle_in_transaction_session_timeout = {math.ceil(idle_limit * 1000)}")]
    elif current.vendor == "sqlite":
        # SQLite waits for its one lock only if a transaction starts by writing. After a read it fails at once.
        setup = [Statement(f"UPDATE {turn_table()._meta.db_table} SET claim = claim WHERE 0")]
    return stack.enter_context(Batch(current, setup, [each.statement(current) for each in premises]).collecting())


def _restore_wait_timeout(current: Any) -> None:
    with suppress(Error):
        _execute(current, "SET SESSION wait_timeout = COALESCE(@agentkit_wait, @@wait_timeout)")


def _execute(current: Any, sql: str) -> None:
    with current.cursor() as cursor:
        cursor.execute(sql)


def on_commit(callback: Callable[[], object]) -> None:
    transaction.on_commit(lambda: callback(), using=connection().alias, robust=True)


def in_callers_transaction() -> bool:
    return not all(map(django_internals.is_of_test_case, django_internals.open_blocks(connection())))
