"""The engine's inserts and updates, without the ORM's compiler, which profiles showed to be most of a step.

Inside `batched` they wait, so that several changes to a row become one statement and, on PostgreSQL, all the
statements one round trip. Any other query sends them first, so nothing can observe the delay.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from django.db import connections, router
from django.db.models import CharField, Model, PositiveIntegerField, TextField

from agentkit.models.prepared import Statement, run


class Batch:
    def __init__(self, connection: Any) -> None:
        self.connection = connection
        # For each row, in the order first written: the fields to update, or None to insert it.
        self.pending: dict[int, tuple[Model, dict[str, None] | None]] = {}

    def add(self, row: Model, names: Iterable[str] | None) -> None:
        _, fields = self.pending.setdefault(id(row), (row, None if names is None else {}))
        if fields is not None:
            fields.update(dict.fromkeys(names or ()))

    def before_query(self, execute: Callable[..., Any], *args: Any) -> Any:
        self.flush()
        return execute(*args)

    def flush(self) -> None:
        if not self.pending:
            return
        connection, pending, self.pending = self.connection, self.pending, {}
        run(connection, [_render(connection, row, names) for row, names in pending.values()])


def _render(connection: Any, row: Model, names: Iterable[str] | None) -> Statement:
    values, is_new = vars(row), names is None
    if names is None:
        names = (field.attname for field in row._meta.concrete_fields if values[field.attname] is not None)
    sql, fields = _statement(connection.alias, type(row), tuple(names), is_new)
    params = [
        value if type(value := values[field.attname]) is plain else field.get_db_prep_save(value, connection)
        for field, plain in fields
    ]
    return Statement(sql, params)


@contextmanager
def batched(connection: Any) -> Iterator[None]:
    """For use inside a transaction. If the block raises, what is waiting is dropped with it."""
    outer, batch = getattr(connection, "agentkit_batch", None), Batch(connection)
    connection.agentkit_batch = batch
    try:
        with connection.execute_wrapper(batch.before_query):
            yield
            batch.flush()
    finally:
        connection.agentkit_batch = outer


def store(row: Model, names: Iterable[str] | None) -> None:
    """Update some fields of a row or, with None, insert it."""
    connection = connections[router.db_for_write(type(row))]
    row._state.adding, row._state.db = False, connection.alias
    if batch := getattr(connection, "agentkit_batch", None):
        batch.add(row, names)
    else:
        (batch := Batch(connection)).add(row, names)
        batch.flush()


@cache
def _statement(alias: str, model: type[Model], names: tuple[str, ...], is_new: bool) -> tuple[str, list[Any]]:
    """The SQL, and its parameters' fields, each with the type of value that needs no preparing."""
    quote, meta = connections[alias].ops.quote_name, model._meta
    fields: list[Any] = [meta.get_field(name) for name in names]
    table, columns = quote(meta.db_table), [quote(field.column) for field in fields]
    if is_new:
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join(['%s'] * len(columns))})"
    else:
        assignments = ", ".join(f"{column} = %s" for column in columns)
        sql = f"UPDATE {table} SET {assignments} WHERE {quote(meta.pk.column or '')} = %s"
        fields.append(meta.pk)
    return sql, [(field, _plain_type(getattr(field, "target_field", field))) for field in fields]


def _plain_type(field: Any) -> type | None:
    return str if isinstance(field, CharField | TextField) else int if isinstance(field, PositiveIntegerField) else None
