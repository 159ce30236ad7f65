"""Django's connection pool on PostgreSQL: giving connections back, clean, and doing without it."""

from contextlib import suppress
from typing import Any

from django.db import Error, connections

from agentkit.sql import django_internals, postgres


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
    if is_pooled(connection) and connection.connection is not None:
        django_internals.before_next_close(connection, _reset)


def _reset(connection: Any) -> None:
    if is_pooled(connection):  # it may have been bypassed since
        postgres.reset_session(connection)
