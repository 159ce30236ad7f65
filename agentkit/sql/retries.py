"""Work that outlasts a deadlock or a dropped connection."""

import logging
import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from django.db import Error, InterfaceError, OperationalError, connections

from agentkit.sql import postgres
from agentkit.sql.database import connection

T = TypeVar("T")
logger = logging.getLogger(__name__)

TRIES = 6
LONGEST_OUTAGE = 300


def is_transient(error: BaseException) -> bool:
    """A deadlock, a lock timeout or a lost connection: the transaction is gone, and may be tried again."""
    if not isinstance(error, Error):
        return False
    return isinstance(error, OperationalError | InterfaceError) or postgres.was_idle_too_long(error)


def retrying(
    operation: Callable[[], T], *, only_if: Callable[[], bool] = lambda: True, may_quote_secrets: bool = False
) -> T:
    """Do something that is safe to repeat, through deadlocks and a restart of the database."""
    for tried in range(1, TRIES):
        try:
            return operation()
        except Error as error:
            if not (is_transient(error) and only_if()) or connection().in_atomic_block:
                raise
            logger.warning("Trying again after a database error: %r", type(error) if may_quote_secrets else error)
            time.sleep(random.uniform(0, 0.02 * 2**tried))
            _await_database()
    return operation()


def _await_database() -> None:
    give_up_at = time.monotonic() + LONGEST_OUTAGE
    while True:
        discard_if_broken()
        try:
            connection().ensure_connection()
            return
        except Error:
            if time.monotonic() > give_up_at:
                raise
            time.sleep(random.uniform(0.1, 0.5))


def discard_if_broken() -> None:
    broken = [
        each
        for each in connections.all(initialized_only=True)
        if each.connection is not None and not each.in_atomic_block and not each.is_usable()
    ]
    for each in broken:
        with suppress(Error):
            each.close()
        if pool := getattr(each, "pool", None):
            pool.check()  # its idle connections probably died with this one
