"""Sending SQL in as few round trips as the database allows. A round trip costs more than most statements do."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from agentkit.sql import postgres


class Statement(NamedTuple):
    sql: str
    params: Sequence[Any] = ()
    # For a query: how many columns it selects, and what is made of each row.
    width: int = 0
    parse: Callable[[Sequence[Any]], Any] = tuple


def run(connection: Any, statements: Sequence[Statement]) -> list[list[Any]]:
    """Each statement's rows."""
    if not statements:
        return []
    results = []
    with connection.cursor() as cursor:
        if len(statements) > 1 and postgres.binds_on_client(connection):
            cursor.execute("; ".join(each.sql for each in statements), params_of(statements))
            for each in statements:
                results.append(cursor.fetchall() if each.width else [])
                cursor.nextset()
        else:
            for each in statements:
                cursor.execute(each.sql, each.params)
                results.append(cursor.fetchall() if each.width else [])
    return [list(map(each.parse, rows)) for each, rows in zip(statements, results, strict=True)]


def params_of(statements: Sequence[Statement]) -> list[Any]:
    return [param for each in statements for param in each.params]
