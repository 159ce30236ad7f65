"""What a context manager of the project's sets on this thread's connections, such as a search path or a role.

While it is entered, a connection that has to be made again gets the same state. Once it is left, no trace of it
reaches the engine's own statements or the pool.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any, NoReturn

from django.db import ProgrammingError, connections
from django.db.backends.signals import connection_created
from django.db.transaction import TransactionManagementError

from agentkit.sql import django_internals, pools, postgres
from agentkit.sql.django_internals import fingerprint, first_wrapper

logger = logging.getLogger(__name__)

# Set for one transaction, these outlast the context that set them, and would change what the engine can do.
_LINGERING = ("role", "search_path", "idle_in_transaction_session_timeout")


class SessionState:
    """For one thread. It may be entered again after it has been left."""

    def __init__(self, make_context: Callable[[], AbstractContextManager[object]], *, is_plain: bool = False) -> None:
        """`is_plain` is for a context that is known to leave connections alone, which saves a few statements."""
        self._make_context = make_context
        self._is_plain = is_plain
        self._context: AbstractContextManager[object] | None = None
        self._cleanup = ExitStack()
        self.touches_connections = False
        self.holds_connection = False
        self._in_own_transaction: list[Any] = []

    @property
    def is_entered(self) -> bool:
        return self._context is not None

    @property
    def has_transaction(self) -> bool:
        return bool(self._in_own_transaction)

    def raise_if_broken(self) -> None:
        """If an error that was caught has broken the context's transaction, leaving would roll back in silence."""
        if any(map(_is_broken, self._in_own_transaction)):
            raise TransactionManagementError("TURN_CONTEXT's transaction is broken, so what was written in it is lost.")

    def enter(self) -> None:
        self._connections: list[Any] = list(connections.all())
        pools.release()
        self._outer_blocks = self._blocks()
        in_autocommit = [each for each in self._connections if not each.in_atomic_block]
        with ExitStack() as cleanup:
            cleanup.callback(pools.release)
            for connection in self._connections:
                if connection.vendor == "postgresql" and connection.in_atomic_block and not self._is_plain:
                    cleanup.enter_context(_restoring_settings(connection))
            statements = self._enter_context()
            if self.touches_connections:
                for connection in self._connections:
                    cleanup.enter_context(_repeating(connection, statements[connection.alias]))
            self._cleanup = cleanup.pop_all()
        self._own_blocks = self._blocks()
        self._in_own_transaction = [each for each in in_autocommit if each.in_atomic_block]
        self._own_hooks = {each: django_internals.count_commit_hooks(each) for each in self._in_own_transaction}
        self.holds_connection = self.touches_connections and any(each.connection for each in self._connections)

    def leave(self, error: BaseException | None = None) -> None:
        """The context is told of `error`, but can't suppress it."""
        context = self._context
        self._context = None
        details = (type(error), error, error.__traceback__) if error else (None, None, None)
        hooks = self._defer_commit_hooks()
        try:
            with self._cleanup:
                if context:
                    context.__exit__(*details)
        except Exception as failure:
            self._discard_connections()
            if error is None:
                raise
            logger.debug("The context could not be left after an error: %r", failure)
        finally:
            self._run_inside(hooks)

    @contextmanager
    def left(self) -> Iterator[None]:
        """Leave the context for a while. Not if a transaction is open that isn't its own, which would be torn."""
        is_outermost = all(map(django_internals.is_of_test_case, self._outer_blocks))
        if not (self.is_entered and self.touches_connections and is_outermost and self._blocks() == self._own_blocks):
            yield
            return
        try:
            self.leave()
            yield
        finally:
            try:
                self.enter()
            except Exception:
                # Or code that caught this error would go on, outside its tenant.
                for connection in self._connections:
                    self._cleanup.enter_context(first_wrapper(connection, _refuse))
                raise

    def _enter_context(self) -> dict[str, list[tuple[str, Any]]]:
        """Returns the statements that entering it sent, by database."""
        statements: dict[str, list[tuple[str, Any]]] = {connection.alias: [] for connection in self._connections}

        def record(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: dict[str, Any]) -> Any:
            result = execute(sql, params, many, context)
            if not many:
                statements[context["connection"].alias].append((sql, params))
            return result

        before = list(map(fingerprint, self._connections))
        try:
            with ExitStack() as recorders:
                for connection in self._connections:
                    recorders.enter_context(first_wrapper(connection, record))
                context = self._make_context()
                context.__enter__()
                self._context = context
        finally:
            # A backend may only note the tenant, and send it with the next query, as django-tenants does.
            has_changed = before != list(map(fingerprint, self._connections))
            self.touches_connections = has_changed or any(statements.values())
            if self.touches_connections:
                for connection in self._connections:
                    pools.reset_on_return(connection)
            if not self.is_entered:
                self._discard_connections()
        return statements

    def _defer_commit_hooks(self) -> list[Callable[[], object]]:
        """The context's own transaction takes its settings with it. If that commits, the list gets its hooks."""
        due: list[Callable[[], object]] = []
        # Not those that entering it added: to run them inside it would add them again.
        for connection, own in self._own_hooks.items():
            django_internals.wrap_commit_hooks(
                connection, lambda hook: partial(due.append, hook), skip=own, robust=False
            )
        return due

    def _run_inside(self, hooks: list[Callable[[], object]]) -> None:
        for hook in hooks:
            try:
                self.enter()
                try:
                    hook()
                finally:
                    self.leave()
            except Exception:
                logger.exception("An on_commit hook raised")

    def _blocks(self) -> list[object]:
        return [block for connection in self._connections for block in django_internals.open_blocks(connection)]

    def _discard_connections(self) -> None:
        """After the context has failed, there is no knowing what is still set on them."""
        if self.touches_connections:
            for connection in self._connections:
                pools.discard(connection)
            pools.release()


def _is_broken(connection: Any) -> bool:
    if django_internals.must_roll_back(connection) or connection.connection is None:
        return True
    return connection.vendor == "postgresql" and postgres.has_failed_transaction(connection)


def _refuse(*_: object) -> NoReturn:
    raise ProgrammingError("TURN_CONTEXT could not be entered again, so no query may be made.")


@contextmanager
def _repeating(connection: Any, statements: list[tuple[str, Any]]) -> Iterator[None]:
    # Connected only now, so that it comes after the project's own receivers, which set defaults.
    # Not weakly, or Django would keep another finaliser each time.
    connection_created.connect(_repeat, weak=False)
    outer = getattr(connection, "agentkit_setup", None)
    connection.agentkit_setup = statements
    try:
        yield
    finally:
        connection.agentkit_setup = outer


def _repeat(connection: Any, **_: Any) -> None:
    statements = getattr(connection, "agentkit_setup", None)
    if statements is None:
        return
    pools.reset_on_return(connection)
    try:
        for sql, params in statements:
            # A backend that sets the tenant on its own cursors must not think that it has.
            cursor = django_internals.unwrapped_cursor(connection)
            cursor.execute(sql, params)
            cursor.close()
    except BaseException:
        connection.close()  # or the next query would use it, half set up
        raise


@contextmanager
def _restoring_settings(connection: Any) -> Iterator[None]:
    """For a context that is entered inside someone else's transaction, which goes on after it."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT " + ", ".join(f"current_setting('{name}')" for name in _LINGERING))
        values = cursor.fetchone()
    yield
    if not django_internals.must_roll_back(connection):
        with connection.cursor() as cursor:
            cursor.execute("SELECT " + ", ".join(f"set_config('{name}', %s, true)" for name in _LINGERING), values)
