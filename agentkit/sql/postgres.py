"""All that the engine knows of psycopg, and of how Django sets it up. No other file touches that driver.

`connection` is always Django's object, and `driver` is psycopg's connection inside it.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from django.db import Error

# All that DISCARD ALL does to a session's identity, without dropping the engine's prepared statements.
_RESET = "RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL; DISCARD TEMP; SELECT pg_advisory_unlock_all()"
# A migration changed a column's type, or the project reset the session.
_NO_LONGER_PREPARED = ("0A000", "26000")
_IDLE_IN_TRANSACTION = "25P03"
_FAILED_OR_LOST = (3, 4)  # libpq's PQTRANS_INERROR and PQTRANS_UNKNOWN

_is_direct: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()


def _state_of(error: Error) -> str | None:
    """The SQLSTATE, which psycopg 2 calls `pgcode`."""
    return getattr(error.__cause__, "sqlstate", None) or getattr(error.__cause__, "pgcode", None)


def was_idle_too_long(error: Error) -> bool:
    return _state_of(error) == _IDLE_IN_TRANSACTION


def is_no_longer_prepared(error: Error) -> bool:
    return getattr(error.__cause__, "sqlstate", None) in _NO_LONGER_PREPARED


def has_failed_transaction(connection: Any) -> bool:
    """Django knows nothing of an error in raw SQL, but the driver does."""
    return connection.connection.info.transaction_status in _FAILED_OR_LOST


def binds_on_client(connection: Any) -> bool:
    """As Django has psycopg 3 do by default. It can then be given several statements at once."""
    return connection.Database.__name__ == "psycopg" and not connection.features.uses_server_side_binding


def skip_begin(connection: Any) -> None:
    """For a transaction that has sent nothing yet. Django then finds nothing to commit, and still runs its hooks."""
    connection.connection.autocommit = True


@contextmanager
def preparing_cursor(connection: Any) -> Iterator[Any]:
    """A cursor that takes `$1` parameters, and has the server keep its plan. The project's queries are unaffected."""
    driver = connection.connection
    usual_factory = driver.cursor_factory
    usual_threshold = driver.prepare_threshold
    driver.prepare_threshold = _prepare_threshold(connection)
    driver.cursor_factory = connection.Database.RawCursor
    try:
        with connection.cursor() as cursor:
            driver.cursor_factory = usual_factory  # for queries that the project's execute wrappers make
            yield cursor
    finally:
        driver.cursor_factory = usual_factory
        driver.prepare_threshold = usual_threshold


def _prepare_threshold(connection: Any) -> Any:
    """The project's choice, if it made one. Otherwise nothing is prepared through a pooler, which may lose it."""
    driver = connection.connection
    options = connection.settings_dict["OPTIONS"]
    if "prepare_threshold" in options:
        return options["prepare_threshold"]
    if driver not in _is_direct:
        # A pooler that moves clients between servers has to make up the process id that it greets them with.
        with connection.wrap_database_errors:
            _is_direct[driver] = driver.execute("SELECT pg_backend_pid()").fetchone()[0] == driver.info.backend_pid
    return 1 if _is_direct[driver] else None


def forget_prepared(connection: Any) -> None:
    """A rollback is what every version of psycopg takes as a reason to."""
    with connection.wrap_database_errors:
        connection.connection.execute("BEGIN", prepare=False)
        connection.connection.rollback()


def reset_session(connection: Any) -> None:
    """Put the session back as Django's pool made it."""
    driver = connection.connection
    role = connection.settings_dict["OPTIONS"].get("assume_role")
    as_django_sets = {"TimeZone": connection.timezone_name, "role": role}
    settings = [(name, value) for name, value in as_django_sets.items() if value]
    sql = _RESET + "; SELECT set_config(%s, %s, false)" * len(settings)
    try:
        driver.rollback()
        driver.autocommit = True
        with connection.Database.ClientCursor(driver) as cursor:
            cursor.execute(sql, [each for setting in settings for each in setting])
    except connection.Database.Error:
        driver.pgconn.finish()  # so that the pool replaces it


def ping(driver: Any) -> None:
    driver.cursor().execute("SELECT 1")


def cut(driver: Any) -> None:
    """From another thread: make a query that is under way fail now, and have the server drop the session."""
    with socket.socket(fileno=os.dup(driver.fileno())) as its_socket:
        try:
            driver.cancel()  # a server that is busy doesn't notice that its client has gone
        finally:
            its_socket.shutdown(socket.SHUT_RDWR)


def give_back_closed(driver: Any) -> bool:
    """Close a connection and give it to its pool, which replaces it. False, with nothing done, if it has no pool."""
    pool = getattr(driver, "_pool", None)
    if pool is None:
        return False
    driver.pgconn.finish()
    pool.putconn(driver)
    return True
