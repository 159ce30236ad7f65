"""The engine's inserts and updates, without the ORM's compiler, which profiles showed to be most of a step."""

import json
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import cache
from typing import Any

from django.db import connections, models
from django.db.models import Model
from django.utils import timezone

from agentkit.sql.statements import Statement


def render(connection: Any, row: Model, names: Iterable[str] | None, only_if: str = "") -> Statement:
    """An update of some of a row's fields or, with None, its insert."""
    values = vars(row)
    is_new = names is None
    if names is None:
        names = [field.attname for field in row._meta.concrete_fields if values[field.attname] is not None]
    sql, fields = _compile(connection.alias, type(row), tuple(names), is_new, only_if)
    params = [
        quick(value) if (quick := ways.get(type(value := values[name]))) else field.get_db_prep_save(value, connection)
        for name, field, ways in fields
    ]
    return Statement(sql, params)


def render_addition(
    connection: Any, table: type[Model], pk: str, amounts: Mapping[str, Any], only_if: str = ""
) -> Statement:
    """An update that adds to some of a row's columns, and so needn't have read them. For agentkit's own tables."""
    quote = connection.ops.quote_name
    sums = ", ".join(f"{quote(name)} = {quote(name)} + %s" for name in amounts)
    sql = f"UPDATE {quote(table._meta.db_table)} SET {sums}, updated_at = %s WHERE id = %s"
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    return Statement(f"{sql} AND {only_if}" if only_if else sql, [*amounts.values(), now, pk])


@cache
def _compile(
    alias: str, model: type[Model], names: tuple[str, ...], is_new: bool, only_if: str
) -> tuple[str, list[Any]]:
    """The SQL, and its parameters' fields, each with its quick ways."""
    vendor = connections[alias].vendor
    quote = connections[alias].ops.quote_name
    meta = model._meta
    fields: list[Any] = [meta.get_field(name) for name in names]
    table = quote(meta.db_table)
    columns = [quote(field.column) for field in fields]
    if is_new:
        values = ", ".join(["%s"] * len(columns))
        source = f"SELECT {values} WHERE {only_if}" if only_if else f"VALUES ({values})"
        sql = f"INSERT INTO {table} ({', '.join(columns)}) {source}"
    else:
        assignments = ", ".join(f"{column} = %s" for column in columns)
        sql = f"UPDATE {table} SET {assignments} WHERE {quote(meta.pk.column or '')} = %s"
        sql += f" AND {only_if}" if only_if else ""
        fields.append(meta.pk)
    return sql, [(each.attname, each, _quick_ways(getattr(each, "target_field", each), vendor)) for each in fields]


def _quick_ways(field: Any, vendor: str) -> dict[type, Callable[[Any], object]]:
    """For the usual types of a field's values, how to make a parameter without the ORM."""
    if isinstance(field, models.CharField | models.TextField):
        return {str: str}
    if vendor != "postgresql":
        return {int: int} if isinstance(field, models.PositiveIntegerField) else {}
    # It reads any type from text, and its driver is quickest when given nothing else.
    ways: dict[type, Any] = {
        models.PositiveIntegerField: {int: str},
        models.BooleanField: {bool: str},
        models.DateTimeField: {datetime: datetime.isoformat},
        models.JSONField: {dict: json.dumps, list: json.dumps},
    }
    return dict(ways.get(type(field), {}))
