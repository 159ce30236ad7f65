"""The engine's inserts and updates, without the ORM's compiler, which profiles showed to be most of a step."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from django.db import connections
from django.db.models import CharField, Model, PositiveIntegerField, TextField

from agentkit.models.statements import Statement


def render(connection: Any, row: Model, names: Iterable[str] | None, only_if: str = "") -> Statement:
    """An update of some of a row's fields or, with None, its insert."""
    values, is_new = vars(row), names is None
    if names is None:
        names = [field.attname for field in row._meta.concrete_fields if values[field.attname] is not None]
    sql, fields = _compile(connection.alias, type(row), tuple(names), is_new, only_if)
    params = [
        value if type(value := values[field.attname]) is plain else field.get_db_prep_save(value, connection)
        for field, plain in fields
    ]
    return Statement(sql, params)


@cache
def _compile(
    alias: str, model: type[Model], names: tuple[str, ...], is_new: bool, only_if: str
) -> tuple[str, list[Any]]:
    """The SQL, and its parameters' fields, each with the type of value that needs no preparing."""
    quote, meta = connections[alias].ops.quote_name, model._meta
    fields: list[Any] = [meta.get_field(name) for name in names]
    table, columns = quote(meta.db_table), [quote(field.column) for field in fields]
    if is_new:
        values = ", ".join(["%s"] * len(columns))
        source = f"SELECT {values} WHERE {only_if}" if only_if else f"VALUES ({values})"
        sql = f"INSERT INTO {table} ({', '.join(columns)}) {source}"
    else:
        assignments = ", ".join(f"{column} = %s" for column in columns)
        sql = f"UPDATE {table} SET {assignments} WHERE {quote(meta.pk.column or '')} = %s"
        sql += f" AND {only_if}" if only_if else ""
        fields.append(meta.pk)
    return sql, [(field, _plain_type(getattr(field, "target_field", field))) for field in fields]


def _plain_type(field: Any) -> type | None:
    return str if isinstance(field, CharField | TextField) else int if isinstance(field, PositiveIntegerField) else None
