"""The two things that one thread does to another's connection: keep it alive, and cut it.

Django has no way to do either. MySQL's and SQLite's drivers have documented methods for it, which are called here.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.db import connections

from agentkit.sql import postgres


@contextmanager
def pingable(connection: Any) -> Iterator[Callable[[], None]]:
    """Yield a function with which another thread shows the database that this transaction's process lives."""
    busy = threading.RLock()
    is_open = True

    def exclusively(execute: Callable[..., Any], *args: Any) -> Any:
        with busy:
            return execute(*args)

    def send_ping() -> None:
        if busy.acquire(blocking=False):
            # The tool's own next query reports whatever is wrong.
            with suppress(Exception):
                if is_open and connection.vendor == "mysql":
                    connection.connection.ping()
                elif is_open:
                    postgres.ping(connection.connection)
            busy.release()

    def ping() -> None:
        # In a thread of its own, since it waits for a fetch or a copy that the tool has under way.
        if connection.vendor != "sqlite":
            threading.Thread(target=send_ping, name="agentkit-ping", daemon=True).start()

    try:
        with connection.execute_wrapper(exclusively):
            yield ping
    finally:
        with busy:
            is_open = False


def mysql_session_id(connection: Any) -> int | None:
    """What `cut` needs on MySQL, whose driver won't tell while a query is under way."""
    if connection.vendor == "mysql" and connection.connection is not None:
        with suppress(connection.Database.Error):  # closed in a transaction
            return int(connection.connection.thread_id())
    return None


def cut(connection: Any, driver: Any, session_id: int | None) -> None:
    """Make a query that is under way fail now, and have the server drop the session."""
    if connection.vendor == "postgresql":
        postgres.cut(driver)
    elif connection.vendor == "mysql":
        with connections[connection.alias].cursor() as cursor:
            cursor.execute("KILL %s", [session_id])
    elif connection.vendor == "sqlite":
        driver.interrupt()


def end_cut_transaction(connection: Any, driver: Any) -> None:
    """After `cut`, once no query is under way."""
    with suppress(Exception):
        if connection.vendor == "sqlite":
            driver.rollback()
        elif connection.vendor == "postgresql":
            postgres.ping(driver)  # it fails, and so the driver learns that it was cut
