"""Queries that every step or turn makes, compiled once. Django takes longer to build them than to run them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, Generic, TypeVar

from django.db import connections, router
from django.db.models import Expression, F, Field, Lookup, Model, QuerySet

from agentkit.sql.batch import Batch
from agentkit.sql.database import stored_offset
from agentkit.sql.django_internals import CompiledQuery
from agentkit.sql.statements import Statement

T = TypeVar("T")


class Prepared(Generic[T]):
    """`build` makes a queryset, of instances or from `values_list`, and may use its arguments only to compare with.

    Instances get their annotations, and one level of `select_related`.
    """

    def __init__(self, model: type[Model], build: Callable[..., QuerySet[Any, T]]) -> None:
        self.model = model
        self.build = build
        self.compiled: dict[Any, CompiledQuery] = {}

    def __call__(self, *arguments: object) -> "Read[T]":
        return Read(self, arguments)


@dataclass(frozen=True)
class Read(Generic[T]):
    query: Prepared[T]
    arguments: Sequence[object]

    def fetch(self) -> list[T]:
        """It shares its round trip with the writes that are waiting."""
        connection = connections[router.db_for_write(self.query.model)]
        return (Batch.of(connection) or Batch(connection)).send([self.statement(connection)])[0]

    def statement(self, connection: Any) -> Statement:
        """The first one for a locking query must be asked for inside a transaction."""
        known = self.query.compiled
        key = (connection.alias, connection.timezone_name, stored_offset())
        if key not in known:
            known[key] = CompiledQuery(self.query.build(*map(_Argument, range(len(self.arguments)))), connection)
        compiled = known[key]
        adapt = connection.ops.adapt_datetimefield_value
        values = [adapt(value) if isinstance(value, datetime) else value for value in self.arguments]
        params = [values[param.position] if isinstance(param, _Argument) else param for param in compiled.params]
        sql = compiled.sql
        if connection.vendor != "postgresql" and any(isinstance(value, list) for value in values):
            sql, params = _spread(sql, params)
        return Statement(sql, params, compiled.width, partial(compiled.parse, connection))


class Among(Lookup):
    """A filter for a prepared query: the column's value is in a list, which is one of the arguments."""

    def __init__(self, column: str, argument: Any) -> None:
        super().__init__(F(column), argument)

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        test = "= ANY(%s)" if connection.vendor == "postgresql" else "IN (%s)"
        return f"{compiler.compile(self.lhs)[0]} {test}", [self.rhs]


def _spread(sql: str, params: Sequence[Any]) -> tuple[str, list[Any]]:
    """A parameter for each item of a list."""
    groups = [(param or [None]) if isinstance(param, list) else [param] for param in params]
    return sql % tuple(", ".join(["%s"] * len(group)) for group in groups), [item for each in groups for item in each]


class _Argument(Expression):
    def __init__(self, position: int) -> None:
        super().__init__(Field())
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        return "%s", [self]
