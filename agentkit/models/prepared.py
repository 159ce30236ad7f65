"""Queries that every step or turn makes, compiled once. Django takes longer to build them than to run them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from django.db import connections, router
from django.db.models import Model, QuerySet

M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class Statement:
    sql: str
    params: Sequence[Any] = ()
    converters: Mapping[int, Any] = field(default_factory=dict)


def run(connection: Any, statements: Sequence[Statement]) -> list[list[Any]]:
    """Each statement's rows. On PostgreSQL they all go in one round trip, which costs more than most of them do."""
    results = []
    with connection.cursor() as cursor:
        if len(statements) > 1 and _takes_many_statements(connection):
            cursor.execute("; ".join(each.sql for each in statements), [p for each in statements for p in each.params])
            for _ in statements:
                results.append(cursor.fetchall() if cursor.rownumber is not None else [])
                cursor.nextset()
        else:
            for each in statements:
                cursor.execute(each.sql, each.params)
                results.append(cursor.fetchall() if cursor.description else [])
    return [[_convert(row, each, connection) for row in rows] for each, rows in zip(statements, results, strict=True)]


def _takes_many_statements(connection: Any) -> bool:
    return connection.Database.__name__ == "psycopg" and not connection.features.uses_server_side_binding


def _convert(row: Sequence[Any], statement: Statement, connection: Any) -> list[Any]:
    values = list(row)
    for position, (functions, expression) in statement.converters.items():
        for function in functions:
            values[position] = function(values[position], expression, connection)
    return values


class Prepared(Generic[M]):
    """`build` takes text arguments, which it must use only as values to compare with."""

    def __init__(self, model: type[M], build: Callable[..., QuerySet[Any, Any]]) -> None:
        self._model, self._build = model, build
        self._compiled: dict[Any, Any] = {}

    def statement(self, connection: Any, *arguments: str) -> Statement:
        """The first one for a locking query must be asked for inside a transaction."""
        key = (connection.alias, connection.timezone_name)
        if key not in self._compiled:
            self._compiled[key] = self._compile(connection, len(arguments))
        sql, params, stand_ins, converters = self._compiled[key]
        params = [arguments[stand_ins[p]] if isinstance(p, str) and p in stand_ins else p for p in params]
        return Statement(sql, params, converters)

    def rows(self, *arguments: str) -> list[Any]:
        """The selected values, a list for each row."""
        connection = connections[router.db_for_write(self._model)]
        return run(connection, [self.statement(connection, *arguments)])[0]

    def instances(self, *arguments: str) -> list[M]:
        """For a query that selects whole rows. Each annotation becomes an attribute."""
        rows, alias = self.rows(*arguments), router.db_for_write(self._model)
        names = [each.attname for each in self._model._meta.concrete_fields]
        instances = [self._model.from_db(alias, names, row[: len(names)]) for row in rows]
        for instance, row in zip(instances, rows, strict=True):
            vars(instance).update(zip(self._annotations, row[len(names) :], strict=True))
        return instances

    def _compile(self, connection: Any, count: int) -> Any:
        stand_ins = {f"argument-{index}": index for index in range(count)}
        query = self._build(*stand_ins).query
        compiler = query.get_compiler(connection=connection)
        sql, params = compiler.as_sql()
        self._annotations = list(query.annotation_select)
        return sql, params, stand_ins, compiler.get_converters([column for column, *_ in compiler.select])
