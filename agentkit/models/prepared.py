"""Queries that every step or turn makes, compiled once. Django takes longer to build them than to run them."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from django.db import connections, router
from django.db.models import Model, QuerySet

M = TypeVar("M", bound=Model)


class Prepared(Generic[M]):
    """`build` takes text arguments, which it must use only as values to compare with."""

    def __init__(self, model: type[M], build: Callable[..., QuerySet[Any, Any]]) -> None:
        self._model, self._build = model, build
        self._compiled: dict[Any, Any] = {}

    def rows(self, *arguments: str) -> list[Any]:
        """The selected values, a list for each row."""
        connection = connections[router.db_for_write(self._model)]
        key = (connection.alias, connection.timezone_name)
        if key not in self._compiled:
            self._compiled[key] = self._compile(connection, len(arguments))
        sql, params, stand_ins, converters = self._compiled[key]
        with connection.cursor() as cursor:
            cursor.execute(
                sql, [arguments[stand_ins[p]] if isinstance(p, str) and p in stand_ins else p for p in params]
            )
            rows = [list(row) for row in cursor.fetchall()]
        for row in rows:
            for position, (functions, expression) in converters.items():
                for function in functions:
                    row[position] = function(row[position], expression, connection)
        return rows

    def instances(self, *arguments: str) -> list[M]:
        """For a query that selects whole rows. Each annotation becomes an attribute."""
        rows, alias = self.rows(*arguments), router.db_for_write(self._model)
        names = [field.attname for field in self._model._meta.concrete_fields]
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
