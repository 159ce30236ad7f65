"""What a transaction has yet to send.

Its writes wait, so that several changes to a row become one statement and several statements one round trip.
Any query sends them first, so nothing can observe the delay.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import connections, router
from django.db.models import Model

from agentkit.sql import one_statement, statements, writes
from agentkit.sql.statements import Statement


class Outdated(Exception):
    """A transaction's premises did not hold, so it has written nothing."""


class Batch:
    """`premises` are locking queries that must each find a row. They wait too, and go first, after `setup`."""

    def __init__(self, connection: Any, setup: Sequence[Statement] = (), premises: Sequence[Statement] = ()) -> None:
        self._connection = connection
        self._setup = setup
        self._premises = premises
        # For each row, in the order first written: the fields to update, or None to insert it.
        self._writes: dict[int, tuple[Model, dict[str, None] | None]] = {}
        self._additions: dict[tuple[type[Model], str], Counter[str]] = {}
        self._last_reads: list[tuple[Statement, list[Any]]] = []
        self._is_sending = False
        self.needs_no_savepoints = False

    @staticmethod
    def of(connection: Any) -> "Batch | None":
        return getattr(connection, "agentkit_batch", None)

    @contextmanager
    def collecting(self) -> Iterator["Batch"]:
        """For use inside a transaction. If the block raises, what is waiting is dropped with it."""
        connection = self._connection
        outer = self.of(self._connection)
        connection.agentkit_batch = self
        try:
            with connection.execute_wrapper(self._before_query):
                yield self
                self._finish()
        finally:
            connection.agentkit_batch = outer

    def write(self, row: Model, names: Iterable[str] | None) -> None:
        if names and id(row) in self._writes and self._points_at_unsent_row(row, names):
            self.send()  # or this change would join the row's earlier ones, ahead of that insert
        _, fields = self._writes.setdefault(id(row), (row, None if names is None else {}))
        if fields is not None:
            fields.update(dict.fromkeys(names or ()))

    def add_to(self, table: type[Model], pk: str, amounts: Mapping[str, Any]) -> None:
        self._additions.setdefault((table, pk), Counter()).update(amounts)

    def unsent_additions(self, table: type[Model], pk: str) -> Mapping[str, Any]:
        return self._additions.get((table, pk), {})

    def assume(self, premise: Statement) -> bool:
        """Add a premise to those that still wait. If none does, there were none or they have been asked."""
        if self._premises:
            self._premises = [*self._premises, premise]
        return bool(self._premises)

    def _points_at_unsent_row(self, row: Model, names: Iterable[str]) -> bool:
        """It matters only where foreign keys are checked at once, as on MariaDB."""
        if self._connection.features.can_defer_constraint_checks:
            return False
        unsent = {each.pk for each, fields in self._writes.values() if fields is None}
        keys = [field.attname for field in row._meta.concrete_fields if field.is_relation and field.name in names]
        return any(getattr(row, key) in unsent for key in keys)

    def read_last(self, query: Statement) -> list[Any]:
        """A list that gets the query's row, if it has one, as the transaction ends. It may not show the writes."""
        rows: list[Any] = []
        self._last_reads.append((query, rows))
        return rows

    def send(self, reads: Sequence[Statement] = ()) -> list[list[Any]]:
        """Send all that is waiting, and then `reads`, whose rows are returned."""
        with self._sending():
            if self._premises:
                if not all(self._run([], self._premises)):
                    raise Outdated
                self._premises = ()
            return self._run(self._take_writes(), reads)

    def _run(self, changes: Sequence[Statement], reads: Sequence[Statement]) -> list[list[Any]]:
        before = [*self._setup, *changes]
        self._setup = ()
        return statements.run(self._connection, [*before, *reads])[len(before) :]

    def _take_writes(self, only_if: str = "") -> list[Statement]:
        rows = self._writes.values()
        additions = self._additions.items()
        self._writes = {}
        self._additions = {}
        return [
            *(writes.render(self._connection, row, names, only_if) for row, names in rows),
            *(writes.render_addition(self._connection, *row, amounts, only_if) for row, amounts in additions),
        ]

    def _finish(self) -> None:
        reads = [query for query, _ in self._last_reads]
        if self._can_be_one_statement():
            changes = self._take_writes(one_statement.IF_PREMISES_HOLD)
            with self._sending():
                results = one_statement.commit(self._connection, self._premises, changes, reads)
            if results is None:
                raise Outdated
        else:
            results = self.send(reads)
        for (_, rows), found in zip(self._last_reads, results, strict=True):
            rows += found

    def _can_be_one_statement(self) -> bool:
        """Only while nothing has been sent, and no row was written through two copies of it."""
        rows = {(type(row), row.pk) for row, _ in self._writes.values()}
        return self._connection.vendor == "postgresql" and bool(self._premises) and len(rows) == len(self._writes)

    def _before_query(self, execute: Callable[..., Any], *args: Any) -> Any:
        if not self._is_sending:
            self.send()
        return execute(*args)

    @contextmanager
    def _sending(self) -> Iterator[None]:
        self._is_sending = True
        try:
            yield
        finally:
            self._is_sending = False


def store(row: Model, names: Iterable[str] | None) -> None:
    """Update some fields of a row or, with None, insert it."""
    connection = connections[router.db_for_write(type(row))]
    row._state.adding = False
    row._state.db = connection.alias
    if batch := Batch.of(connection):
        batch.write(row, names)
    else:
        statements.run(connection, [writes.render(connection, row, names)])
