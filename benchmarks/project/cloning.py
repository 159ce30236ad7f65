"""Many conversations from one real one, in SQL. Tables and columns are read from the models."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.apps import apps
from django.contrib.auth import get_user_model
from django.db import connection, models, transaction

from agentkit.models import Conversation

_ID = re.compile(r"[a-z]+_[0-9a-f]{24}")
_quote = connection.ops.quote_name


def multiply(total: int, users: int = 0, days: int = 0, instead: dict[str, str] | None = None) -> None:
    """Copy the database's only conversation, with all its rows, until there are `total`, spread over past `days`.

    With `users`, its owner keeps one in ten, and that many new users share the others. `instead` has the SQL for any
    columns that should differ in each copy, by names such as "agentkit.Message.blocks".
    """
    Conversation.objects.get()
    user_model = get_user_model()
    created = user_model.objects.bulk_create(user_model(username=f"user-{number}") for number in range(users))
    others = range(created[0].pk, created[-1].pk + 1) if created else range(0)
    own = list(apps.get_app_config("agentkit").get_models(include_auto_created=True))
    copied = [
        model
        for model in own
        if not model._meta.proxy
        and (model is Conversation or any(field.related_model in own for field in model._meta.concrete_fields))
    ]
    tables = [model._meta.db_table for model in copied]
    with transaction.atomic(), connection.cursor() as cursor, _without_indexes(cursor, tables):
        for model in copied:
            fields = [field for field in model._meta.concrete_fields if not field.db_returning or not field.primary_key]
            fields = [field for field in fields if not field.generated]
            age = f"({total} - n) * interval '{days} days' / {total}"
            values = ", ".join(
                (instead or {}).get(str(field)) or _value(cursor, field, others, age) for field in fields
            )
            table = _quote(model._meta.db_table)
            # OFFSET 0 keeps the series as the outer loop, so rows lie in the order of their age, as real ones do.
            cursor.execute(
                f"INSERT INTO {table} ({', '.join(_quote(field.column) for field in fields)}) "
                f"WITH original AS MATERIALIZED (SELECT * FROM {table}) SELECT copy.* "
                f"FROM generate_series(1, {total - 1}) n, LATERAL (SELECT {values} FROM original OFFSET 0) copy"
            )
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")


def _value(cursor: Any, field: Any, others: range, age: str) -> str:
    """SQL for a column's value in the nth copy."""
    column = _quote(field.column)
    if field.related_model is get_user_model() and others:
        other = f"{others.start} + mod(n / 10 * 9 + mod(n, 10), {len(others)})"
        return f"CASE WHEN mod(n, 10) = 0 OR {column} IS NULL THEN {column} ELSE {other} END"
    if isinstance(field, models.DateTimeField):
        return f"{column} - {age}"
    cursor.execute(f"SELECT {column}::text FROM {_quote(field.model._meta.db_table)} WHERE {column} IS NOT NULL")
    texts = [text for (text,) in cursor.fetchall()]
    if texts and all(map(_ID.fullmatch, texts)):
        return _new_id(column)
    if not (mentioned := {found for text in texts for found in _ID.findall(text)}):
        return column
    value = f"{column}::text"
    for old in mentioned:  # inside JSON, as a message's blocks name their executions
        literal = f"'{old}'"
        value = f"replace({value}, {literal}, {_new_id(literal)})"
    return f"{value}::{field.db_type(connection)}"


def _new_id(old: str) -> str:
    return f"split_part({old}, '_', 1) || '_' || left(md5({old} || n::text), 24)"


@contextmanager
def _without_indexes(cursor: Any, tables: list[str]) -> Iterator[None]:
    """Building them afterwards is several times faster, and checks every copy just the same."""
    cursor.execute("SET LOCAL maintenance_work_mem = '256MB'")
    cursor.execute(
        "SELECT conrelid::regclass::text, quote_ident(conname), pg_get_constraintdef(oid) FROM pg_constraint "
        "WHERE contype IN ('f', 'p', 'u') AND (conrelid = ANY(%s::regclass[]) OR confrelid = ANY(%s::regclass[])) "
        "ORDER BY contype",
        [tables, tables],
    )
    constraints = cursor.fetchall()
    for table, name, _ in constraints:
        cursor.execute(f"ALTER TABLE {table} DROP CONSTRAINT {name}")
    cursor.execute("SELECT quote_ident(indexname), indexdef FROM pg_indexes WHERE tablename = ANY(%s)", [tables])
    indexes = cursor.fetchall()
    for name, _ in indexes:
        cursor.execute(f"DROP INDEX {name}")
    yield
    for _, definition in indexes:
        cursor.execute(definition)
    for table, name, definition in reversed(constraints):
        cursor.execute(f"ALTER TABLE {table} ADD CONSTRAINT {name} {definition}")
