"""Every use of the undocumented parts of Django's connections, querysets and query compiler.

Django may change these in any release. tests/sql/test_private_apis.py then says which one it was.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from django.db.models import Model, QuerySet

Hook = Callable[[], object]


def open_blocks(connection: Any) -> list[object]:
    """The `atomic` blocks that this connection is inside, outermost first."""
    return list(connection.atomic_blocks)


def is_of_test_case(block: Any) -> bool:
    """Whether it is one of the blocks that a `TestCase` wraps its tests in."""
    return bool(block._from_testcase)


def must_roll_back(connection: Any) -> bool:
    """Whether an error has broken the transaction. Unlike `get_rollback`, it may be asked outside one."""
    return bool(connection.needs_rollback)


def raise_if_broken(connection: Any) -> None:
    connection.validate_no_broken_transaction()


def check_deferred_constraints(connection: Any) -> None:
    connection.check_constraints()


def count_commit_hooks(connection: Any) -> int:
    return len(connection.run_on_commit)


def wrap_commit_hooks(connection: Any, wrap: Callable[[Hook], Hook], *, skip: int, robust: bool) -> None:
    """Replace each `on_commit` hook, after the first `skip`, with what `wrap` makes of it."""
    hooks = connection.run_on_commit
    hooks[skip:] = [(savepoints, wrap(hook), robust) for savepoints, hook, _ in hooks[skip:]]


@contextmanager
def first_wrapper(connection: Any, wrapper: Callable[..., Any]) -> Iterator[None]:
    """As `connection.execute_wrapper`, but the block may add a wrapper of its own that outlasts it."""
    connection.execute_wrappers.insert(0, wrapper)
    try:
        yield
    finally:
        connection.execute_wrappers.remove(wrapper)


def fingerprint(connection: Any) -> object:
    """A value that differs once anything has been set on the connection's object."""
    return dict(vars(connection)), list(connection.execute_wrappers)


@contextmanager
def wrapping(connection: Any, method: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Meanwhile, `wrapper(connection, original)` is called in place of `connect` or `close`, which have no hooks."""
    original = getattr(connection, method)
    was_wrapped = method in vars(connection)
    setattr(connection, method, partial(wrapper, connection, original))
    try:
        yield
    finally:
        if was_wrapped:
            setattr(connection, method, original)
        else:
            delattr(connection, method)


def before_next_close(connection: Any, function: Callable[[Any], None]) -> None:
    """Call `function(connection)` once, just before the driver's connection is closed or goes back to its pool.

    While one function is waiting for that, no other is added.
    """

    def call_and_close() -> None:
        del connection._close
        function(connection)
        connection._close()

    if "_close" not in vars(connection):
        connection._close = call_and_close


def is_closed_in_transaction(connection: Any) -> bool:
    return bool(connection.closed_in_transaction)


def mark_as_closed(connection: Any) -> None:
    """All that `close` does to Django's own state. The driver's connection is not touched."""
    if connection.in_atomic_block:
        connection.closed_in_transaction = True
        connection.needs_rollback = True
    else:
        connection.connection = None


def unwrapped_cursor(connection: Any) -> Any:
    """A cursor that neither execute wrappers nor a backend's own `cursor` method get to see."""
    return connection.create_cursor()


def logs_queries(connection: Any) -> bool:
    return bool(connection.queries_logged)


def chosen_database(rows: Any) -> str | None:
    """The alias that a queryset was given with `using`, if any."""
    alias: str | None = rows._db
    return alias


def is_filtered(rows: Any) -> bool:
    return bool(rows.query.has_filters())


def has_loaded(row: Model, relation: str) -> bool:
    """Whether reading this foreign key of the row would need no query."""
    field: Any = row._meta.get_field(relation)
    return bool(field.is_cached(row))


def set_loaded(row: Model, relation: str, related: Model | None) -> None:
    """As `select_related` does. Unlike an assignment, it asks no router and leaves the key's column alone."""
    field: Any = row._meta.get_field(relation)
    field.set_cached_value(row, related)


class CompiledQuery:
    """A queryset's SQL, and the means to turn the rows that it finds into what the queryset would give."""

    def __init__(self, rows: QuerySet[Any, Any], connection: Any) -> None:
        query: Any = rows.query
        compiler = query.get_compiler(connection=connection)
        self.sql, self.params = compiler.as_sql()
        self.width = len(compiler.select)
        self._converters = compiler.get_converters([column for column, *_ in compiler.select])
        self._model = rows.model if query.default_cols else None
        self._annotations = list(query.annotation_select)
        self._related = [field for field in rows.model._meta.fields if field.name in (query.select_related or ())]

    def parse(self, connection: Any, row: Sequence[Any]) -> Any:
        values = list(row)
        for position, (functions, expression) in self._converters.items():
            for function in functions:
                values[position] = function(values[position], expression, connection)
        if self._model is None:
            return values
        # The columns come in this order.
        instance = _take_instance(self._model, values, connection.alias)
        for name in self._annotations:
            setattr(instance, name, values.pop(0))
        for field in self._related:
            related = _take_instance(field.related_model, values, connection.alias)
            set_loaded(instance, field.name, None if related.pk is None else related)
        return instance


def _take_instance(model: type[Model], values: list[Any], alias: str) -> Model:
    names = [field.attname for field in model._meta.concrete_fields]
    own = values[: len(names)]
    del values[: len(names)]
    return model.from_db(alias, names, own)
