"""Django's connection pool on PostgreSQL: giving connections back, clean, and doing without it."""

from contextlib import suppress
from typing import Any

from django.db import Error, connections

# All that DISCARD ALL does to a session's identity, without dropping the engine's prepared statements.
_RESET = "RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL; DISCARD TEMP; SELECT pg_advisory_unlock_all()"


def is_pooled(connection: Any) -> bool:
    return bool(connection.settings_dict["OPTIONS"].get("pool"))


def release() -> None:
    """Before a long wait: give pooled connections back. Others are kept, since reconnecting is slow."""
    for connection in connections.all(initialized_only=True):
        if connection.in_atomic_block:
            continue
        if vars(connection).pop("agentkit_is_discarded", False):
            with suppress(Error):
                connection.close()
        elif is_pooled(connection):
            connection.close()


def discard(connection: Any) -> None:
    """Have the next `release` outside a transaction close this connection, even if it is not pooled."""
    connection.agentkit_is_discarded = True


def bypass(connection: Any) -> None:
    """From now on, this thread's connection is made directly, so it never waits for the pool. It must be closed."""
    database = connection.settings_dict
    if is_pooled(connection):
        connection.settings_dict = {**database, "OPTIONS": {**database["OPTIONS"], "pool": None}}


def reset_on_return(connection: Any) -> None:
    """Whoever next closes this connection, it goes back to the pool as the pool made it."""

    def reset_and_close() -> None:
        del connection._close
        if is_pooled(connection):
            _reset(connection)
        connection._close()

    if is_pooled(connection) and connection.connection is not None and "_close" not in vars(connection):
        connection._close = reset_and_close


def _reset(connection: Any) -> None:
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
