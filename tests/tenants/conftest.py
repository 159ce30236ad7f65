"""Turns run on other threads here, as in a threads worker. The test's own connection is never from the pool."""

import sys
import threading
from contextlib import contextmanager, suppress

import pytest
from django.db import connection, connections

from tests.support.helpers import eventually
from tests.support.policies import notes_of, row_level_security
from tests.support.schemas import create_schemas, drop_schemas, effects_in
from tests.tenants.turns import is_tool_running

SESSION = "SELECT current_setting('search_path'), current_user, nullif(current_setting('app.tenant', true), '')"


def with_pool(database, pool):
    return {**database, "OPTIONS": {**database["OPTIONS"], "pool": pool}}


@pytest.fixture
def open_pool(monkeypatch):
    """Gives new threads a pool of some size. The test fails if a connection goes back to it with a tenant set."""
    opened = []
    returned = set()

    def open_pool(size):
        database = connections.settings["default"]
        connection.close()
        monkeypatch.setattr(connections["default"], "settings_dict", with_pool(database, None))
        monkeypatch.setattr(type(connections["default"]), "_connection_pools", {})
        monkeypatch.setitem(connections.settings, "default", with_pool(database, {"min_size": 1, "max_size": size}))
        pool = connections.create_connection("default").pool
        put_back = pool.putconn

        def inspect_and_put_back(driver):
            with suppress(connection.Database.Error):  # the pool throws a broken one away
                returned.add(driver.execute(SESSION).fetchone())
            put_back(driver)

        pool.putconn = inspect_and_put_back
        opened.append(pool)
        return pool

    yield open_pool
    for pool in opened:
        eventually(lambda: not is_tool_running())
        pool.close()
        connection.close()
        with connection.cursor() as cursor:
            cursor.execute(SESSION)
            assert returned == {cursor.fetchone()}


@pytest.fixture(params=["pool", "no pool"])
def pool_or_none(request, open_pool):
    return open_pool(4) if request.param == "pool" else None


@pytest.fixture
def schemas(configure):
    """Yields a function from a tenant to the notes that have landed there."""
    configure(TURN_CONTEXT="tests.project.hooks.in_tenants_schema")
    create_schemas("north", "south")
    yield lambda tenant: [note for note, _ in effects_in(tenant)]
    drop_schemas("north", "south")


@pytest.fixture
def policy(configure):
    """Yields the same function as `schemas`."""
    configure(TURN_CONTEXT="tests.project.hooks.under_row_level_security")
    with row_level_security():
        yield notes_of


@pytest.fixture(params=["schemas", "policy"])
def notes(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def turn_context(configure, monkeypatch):
    """A decorator that makes a generator the TURN_CONTEXT."""

    def turn_context(function):
        monkeypatch.setattr(sys.modules[__name__], "current", contextmanager(function), raising=False)
        configure(TURN_CONTEXT=f"{__name__}.current")

    return turn_context


@pytest.fixture
def release():
    """What hung tools wait for. Ask for it last, so that they end before the other fixtures do."""
    event = threading.Event()
    yield event
    event.set()
    eventually(lambda: not is_tool_running())


@pytest.fixture
def receive():
    connected = []

    def receive(signal, receiver):
        signal.connect(receiver)
        connected.append((signal, receiver))

    yield receive
    for signal, receiver in connected:
        signal.disconnect(receiver)
