"""Transactions that a frozen process can't hold for ever, and work that outlasts a dropped connection."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from django.db import Error, InterfaceError, OperationalError, connections, router, transaction

from agentkit.conf import settings
from agentkit.models import Turn, writes
from agentkit.models.prepared import Prepared, Statement, run

T = TypeVar("T")
Read = tuple[Prepared[Any], Sequence[str]]
logger = logging.getLogger(__name__)

TRIES = 6
LONGEST_OUTAGE = 300


def connection() -> Any:
    return connections[router.db_for_write(Turn)]


@contextmanager
def atomic(*reads: Read) -> Iterator[list[list[Any]]]:
    """Yields the rows of `reads`, which share the round trip that sets the transaction up."""
    current = connection()
    if current.in_atomic_block:
        # Someone else's transaction: its timeouts are theirs to choose.
        with transaction.atomic(current.alias), writes.batched(current):
            yield _open(current, [], reads)
        return
    try:
        begun, rows = _begin(current, reads)
    except Error as error:
        # Nothing has been done yet, so a connection that died while idle can simply be replaced.
        if not is_transient(error):
            raise
        discard_if_broken()
        begun, rows = _begin(current, reads)
    with begun, writes.batched(current):
        yield rows


def _begin(current: Any, reads: Sequence[Read]) -> tuple[ExitStack, list[list[Any]]]:
    idle_limit, setup = max(settings.STALE_AFTER, 1), []
    with ExitStack() as stack:
        if current.vendor == "mysql":
            _execute(current, f"SET @agentkit_wait = @@wait_timeout, SESSION wait_timeout = {math.ceil(idle_limit)}")
            stack.callback(_restore_wait_timeout, current)
        stack.enter_context(transaction.atomic(current.alias))
        if current.vendor == "mysql":
            # Before the other callbacks, which may be slow enough to run into the short timeout.
            transaction.on_commit(lambda: _restore_wait_timeout(current), using=current.alias)
        elif current.vendor == "postgresql":
            setup = [Statement(f"SET LOCAL idle_in_transaction_session_timeout = {math.ceil(idle_limit * 1000)}")]
        rows = _open(current, setup, reads)
        return stack.pop_all(), rows


def _open(current: Any, setup: list[Statement], reads: Sequence[Read]) -> list[list[Any]]:
    if current.vendor == "sqlite":
        # SQLite waits for its one lock only if a transaction starts by writing. After a read it fails at once.
        setup = [Statement(f"UPDATE {Turn._meta.db_table} SET claim = claim WHERE 0")]
    statements = [*setup, *(query.statement(current, *arguments) for query, arguments in reads)]
    return run(current, statements)[len(setup) :] if statements else []


def _restore_wait_timeout(current: Any) -> None:
    with suppress(Error):
        _execute(current, "SET SESSION wait_timeout = COALESCE(@agentkit_wait, @@wait_timeout)")


def _execute(current: Any, sql: str) -> None:
    with current.cursor() as cursor:
        cursor.execute(sql)


def on_commit(callback: Callable[[], object]) -> None:
    transaction.on_commit(lambda: callback(), using=connection().alias, robust=True)


def is_transient(error: BaseException) -> bool:
    """A deadlock, a lock timeout or a lost connection: the transaction is gone, and may be tried again."""
    if not isinstance(error, Error):
        return False
    state = getattr(error.__cause__, "sqlstate", None) or getattr(error.__cause__, "pgcode", None)
    return isinstance(error, OperationalError | InterfaceError) or state == "25P03"  # idle in transaction


def persist(operation: Callable[[], T]) -> T:
    """Do something that is safe to repeat, through deadlocks and a restart of the database."""
    for tried in range(1, TRIES):
        try:
            return operation()
        except Error as error:
            if not is_transient(error) or connection().in_atomic_block:
                raise
            logger.warning("Trying again after a database error: %r", error)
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


def release() -> None:
    """Before a long wait: give pooled connections back. Others are kept, since reconnecting is slow."""
    for each in connections.all(initialized_only=True):
        if getattr(each, "pool", None) and not each.in_atomic_block:
            each.close()


def is_shared() -> bool:
    """Whether another thread would see this one's rows. It would not inside a TestCase, or in memory."""
    current = connection()
    return not current.in_atomic_block and not (current.vendor == "sqlite" and current.is_in_memory_db())


def in_callers_transaction() -> bool:
    return any(not block._from_testcase for block in connection().atomic_blocks)


@contextmanager
def pingable() -> Iterator[Callable[[], None]]:
    """Yield a function with which another thread shows the database that this transaction's process lives."""
    current, busy = connection(), threading.RLock()
    is_open = True

    def exclusively(execute: Callable[..., Any], *args: Any) -> Any:
        with busy:
            return execute(*args)

    def ping() -> None:
        if current.vendor != "sqlite" and busy.acquire(blocking=False):
            # The tool's own next query reports whatever is wrong.
            with suppress(Exception):
                if is_open and current.vendor == "mysql":
                    current.connection.ping()
                elif is_open:
                    current.connection.cursor().execute("SELECT 1")
            busy.release()

    try:
        with current.execute_wrapper(exclusively):
            yield ping
    finally:
        with busy:
            is_open = False
