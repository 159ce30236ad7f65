"""A whole transaction as one PostgreSQL statement, which saves round trips and can be prepared."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import Any

from django.db import Error

from agentkit.sql import django_internals, postgres
from agentkit.sql.statements import Statement, params_of, run

IF_PREMISES_HOLD = "(SELECT hold FROM premises)"


def commit(
    connection: Any, premises: Sequence[Statement], writes: Sequence[Statement], reads: Sequence[Statement]
) -> list[list[Any]] | None:
    """The rows of `reads`, or None if a premise found no row. Django's transaction must have sent nothing yet.

    Each write must be conditional on `IF_PREMISES_HOLD`, and touch a row of its own. Each read must find at most one
    row, whose first column is never null. It may not see the writes.
    """
    postgres.skip_begin(connection)
    # Django's log of queries can't show a prepared one.
    is_raw = postgres.binds_on_client(connection) and not django_internals.logs_queries(connection)
    sql = _join(*(tuple(each.sql for each in part) for part in (premises, writes, reads)), is_raw)
    with postgres.preparing_cursor(connection) if is_raw else connection.cursor() as cursor:
        try:
            cursor.execute(sql, params_of([*premises, *writes, *reads]))
        except Error as error:
            if not postgres.is_no_longer_prepared(error):
                raise
            postgres.forget_prepared(connection)
            return None
        hold, has_waited, *columns = cursor.fetchone()
    if not hold:
        return None
    if has_waited:  # the reads show the moment before that
        return run(connection, reads)
    results = []
    for each in reads:
        row = columns[: each.width]
        columns = columns[each.width :]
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
