"""A tool's use of its thread's connections. Tools never get the whole of a pool, and one that hangs loses its part."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from weakref import WeakKeyDictionary

from django.db import OperationalError, connections

from agentkit.sql import django_internals, other_threads, pools, postgres

# For each pool, the places in it that tools may take. One is kept, so that the engine can always commit.
_places: WeakKeyDictionary[Any, threading.Semaphore] = WeakKeyDictionary()
_thread = threading.local()


class Lease:
    """Made on any thread, held on the tool's, and recalled from another."""

    def __init__(self, *, may_reconnect: bool) -> None:
        """`may_reconnect` lets the tool go on after a recall, on connections outside the pool."""
        self.is_recalled = False
        self._may_reconnect = may_reconnect
        self._connections: list[Any] = []
        self._hooks = ExitStack()
        self._held: dict[str, threading.Semaphore] = {}
        self._session_ids: dict[str, int] = {}  # on MySQL
        self._cut: list[Any] = []  # drivers' connections, which only their own thread can safely close
        self._closing = threading.RLock()
        self._querying = threading.RLock()

    @contextmanager
    def held(self) -> Iterator[None]:
        self._attach()
        try:
            yield
        finally:
            self._detach()

    def recall(self) -> None:
        """End the tool's queries and transactions, and free its places. It returns at once."""
        if not self.is_recalled:
            self.is_recalled = True
            threading.Thread(target=self._take_back, name="agentkit-recall", daemon=True).start()

    def _attach(self) -> None:
        pools.release()
        _thread.lease = self
        self._connections = list(connections.all())
        for connection in self._connections:
            self._hooks.enter_context(django_internals.first_wrapper(connection, self._query))
            self._hooks.callback(setattr, connection, "settings_dict", connection.settings_dict)
            self._hooks.enter_context(django_internals.wrapping(connection, "connect", self._connect))
            self._hooks.enter_context(django_internals.wrapping(connection, "close", self._close_and_free_place))
            self._note_session(connection)

    def _note_session(self, connection: Any) -> None:
        if session_id := other_threads.mysql_session_id(connection):
            self._session_ids[connection.alias] = session_id

    def _detach(self) -> None:
        with self._closing, self._hooks:
            leased = self._connections
            self._connections = []
            _thread.lease = None
            for connection in leased:
                if self.is_recalled and not connection.in_atomic_block:
                    connection.close()
                    connection.connection = None  # it may have been cut just as it left a transaction
            while self._cut:
                with suppress(Exception):
                    self._cut.pop().close()
            try:
                pools.release()
            finally:
                for connection in leased:
                    self._give_up_place(connection)

    def _query(self, execute: Callable[..., Any], *args: Any) -> Any:
        with self._querying:
            return execute(*args)

    def _connect(self, connection: Any, connect: Callable[[], None]) -> None:
        if pools.is_pooled(connection):
            self._take_place(connection)
        # A recall waits for this, or it would miss a connection that is on its way from the pool.
        with self._querying, self._closing:
            try:
                if self.is_recalled:
                    self._leave_pool(connection)
                connect()
                self._note_session(connection)
            finally:
                if connection.connection is None:
                    self._give_up_place(connection)

    def _leave_pool(self, connection: Any) -> None:
        if connection.in_atomic_block or not self._may_reconnect:
            raise OperationalError("The tool ran out of time, so its connection was taken away.")
        connection.close()  # so that a backend forgets what it had set on the old one, such as a search path
        pools.bypass(connection)

    def _close_and_free_place(self, connection: Any, close: Callable[[], None]) -> None:
        with self._closing:
            try:
                close()
            finally:
                self._give_up_place(connection)

    def _take_place(self, connection: Any) -> None:
        pool = connection.pool
        places = _places.setdefault(pool, threading.Semaphore(max(pool.max_size - 1, 1)))
        # Queueing behind slow tools is no failure. But two tools might each hold a place that the other needs.
        give_up_at = time.monotonic() + (pool.timeout if self._held else math.inf)
        while not self.is_recalled and connection.alias not in self._held:
            if places.acquire(timeout=0.5):
                self._held[connection.alias] = places
            elif time.monotonic() > give_up_at:
                raise OperationalError(f"Other tools hold all that they may of the pool {connection.alias!r}.")

    def _give_up_place(self, connection: Any) -> None:
        if places := self._held.pop(connection.alias, None):
            places.release()

    def _take_back(self) -> None:
        with self._closing:
            in_use = [(each, driver) for each in self._connections if (driver := each.connection) is not None]
            for connection, driver in in_use:
                with suppress(Exception):  # it may have broken by itself
                    other_threads.cut(connection, driver, self._session_ids.get(connection.alias))
        # In this order, since a query may close a connection.
        with self._querying, self._closing:
            for connection, driver in in_use:
                if connection in self._connections and connection.connection is driver:
                    self._disown(connection, driver)
        connections.close_all()

    def _disown(self, connection: Any, driver: Any) -> None:
        """As Django's `close` does, but with no call that is unsafe while the tool's thread is in the driver."""
        if django_internals.is_closed_in_transaction(connection):
            return
        django_internals.mark_as_closed(connection)
        other_threads.end_cut_transaction(connection, driver)
        if not postgres.give_back_closed(driver):
            self._cut.append(driver)
        self._give_up_place(connection)


@contextmanager
def suspended() -> Iterator[None]:
    """While a tool runs a turn of its own, whose tools need places too."""
    lease: Lease | None = getattr(_thread, "lease", None)
    if lease is None:
        yield
        return
    lease._detach()
    try:
        yield
    finally:
        lease._attach()
