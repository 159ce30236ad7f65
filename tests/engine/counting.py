"""What a piece of work costs, in counts and bytes. Times are for the benchmarks."""

import gc
import sys
import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

from django.db import connection
from django.db.backends.utils import CursorWrapper


@contextmanager
def database_work():
    """This thread's `queries`, and the `rows` that they fetched."""
    counts = SimpleNamespace(queries=0, rows=0)
    own = connection.cursor().db

    def count_query(execute, *args):
        counts.queries += 1
        return execute(*args)

    def counted(name):
        def fetch(wrapper, *args):
            found = getattr(wrapper.cursor, name)(*args)
            if wrapper.db is own:
                counts.rows += bool(found) if name == "fetchone" else len(found)
            return found

        return fetch

    fetches = {name: counted(name) for name in ("fetchone", "fetchmany", "fetchall")}
    with connection.execute_wrapper(count_query), mock.patch.multiple(CursorWrapper, create=True, **fetches):
        yield counts


@contextmanager
def memory():
    """The `peak` of what was allocated, and what is `kept` at the end, if the garbage collector never comes."""
    used = SimpleNamespace()
    gc.disable()
    tracemalloc.start()
    try:
        yield used
        used.kept, used.peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()


@contextmanager
def python_steps():
    """How many `lines` of Python this thread runs."""
    counts = SimpleNamespace(lines=0)
    earlier = sys.gettrace()

    def trace(frame, event, argument):
        counts.lines += 1
        return trace

    sys.settrace(trace)
    try:
        yield counts
    finally:
        sys.settrace(earlier)


@contextmanager
def garbage():
    """The names of agentkit's classes whose instances only the garbage collector could free."""
    names = set()
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        yield names
        gc.collect()
        names.update(type(each).__name__ for each in gc.garbage if str(type(each).__module__).startswith("agentkit."))
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
