"""A whole transaction as one PostgreSQL statement, which saves round trips and can be prepared."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from django.db import Error

from agentkit.models.statements import Statement, binds_on_client, params_of, run

IF_PREMISES_HOLD = "(SELECT hold FROM premises)"

# A migration changed a column's type, or the project reset the session.
_NO_LONGER_PREPARED = ("0A000", "26000")

_is_direct: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()


def commit(
    connection: Any, premises: Sequence[Statement], writes: Sequence[Statement], reads: Sequence[Statement]
) -> list[list[Any]] | None:
    """The rows of `reads`, or None if a premise found no row. Django's transaction must have sent nothing yet.

    Each write must be conditional on `IF_PREMISES_HOLD`, and touch a row of its own. Each read must find at most one
    row, whose first column is never null. It may not see the writes.
    """
    # So no BEGIN is sent. Django then finds nothing to commit, and runs its callbacks as usual.
    connection.connection.autocommit = True
    is_raw = binds_on_client(connection) and not connection.queries_logged  # the log can't show a prepared one
    sql = _join(*(tuple(each.sql for each in part) for part in (premises, writes, reads)), is_raw)
    with _raw_cursor(connection) if is_raw else connection.cursor() as cursor:
        try:
            cursor.execute(sql, params_of([*premises, *writes, *reads]))
        except Error as error:
            if getattr(error.__cause__, "sqlstate", None) not in _NO_LONGER_PREPARED:
                raise
            _forget_prepared(connection)
            return None
        hold, has_waited, *columns = cursor.fetchone()
    if not hold:
        return None
    if has_waited:  # the reads show the moment before that
        return run(connection, reads)
    results = []
    for each in reads:
        row, columns = columns[: each.width], columns[each.width :]
        results.append([] if row[0] is None else [each.parse(row)])
    return results


@lru_cache(500)
def _join(premises: Sequence[str], writes: Sequence[str], reads: Sequence[str], is_raw: bool) -> str:
    # CASE, unlike AND, keeps the order in which the premises take their locks.
    tests = " ".join(f"WHEN NOT EXISTS ({each}) THEN false" for each in premises)
    sql = (
        f"WITH premises AS MATERIALIZED (SELECT CASE {tests} ELSE true END AS hold)"
        + "".join(f", write_{number} AS ({each})" for number, each in enumerate(writes))
        + " SELECT hold, clock_timestamp() > statement_timestamp() + '20 ms'"
        + "".join(f", read_{number}.*" for number in range(len(reads)))
        + " FROM premises"
        + "".join(f" LEFT JOIN ({each}) AS read_{number} ON true" for number, each in enumerate(reads))
    )
    numbers = count(1)
    return re.sub("%s", lambda _: f"${next(numbers)}", sql) if is_raw else sql


@contextmanager
def _raw_cursor(connection: Any) -> Iterator[Any]:
    """One that leaves parameters to the server, and has it keep its plan. The project's own queries are unaffected."""
    driver = connection.connection
    before, threshold = (driver.cursor_factory, driver.prepare_threshold), _prepare_threshold(connection)
    driver.cursor_factory, driver.prepare_threshold = connection.Database.RawCursor, threshold
    try:
        with connection.cursor() as cursor:
            driver.cursor_factory = before[0]  # for queries that the project's execute wrappers make
            yield cursor
    finally:
        driver.cursor_factory, driver.prepare_threshold = before


def _forget_prepared(connection: Any) -> None:
    """A rollback is what every version of psycopg takes as a reason to."""
    with connection.wrap_database_errors:
        connection.connection.execute("BEGIN", prepare=False)
        connection.connection.rollback()


def _prepare_threshold(connection: Any) -> Any:
    """The project's choice, if it made one. Otherwise nothing is prepared through a pooler, which may lose it."""
    driver, options = connection.connection, connection.settings_dict["OPTIONS"]
    if "prepare_threshold" in options:
        return options["prepare_threshold"]
    if driver not in _is_direct:
        # A pooler that moves clients between servers has to make up the process id that it greets them with.
        with connection.wrap_database_errors:
            _is_direct[driver] = driver.execute("SELECT pg_backend_pid()").fetchone()[0] == driver.info.backend_pid
    return 1 if _is_direct[driver] else None
