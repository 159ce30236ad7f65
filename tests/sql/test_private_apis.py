"""What agentkit assumes about the undocumented parts of its dependencies.

If one of these fails after an upgrade, the dependency has changed. `HOMES` names the one file to bring up to date.
psycopg has test_psycopg.py, and what viewset tools assume is in tests/toolkits/viewsets.
"""

import asyncio
import re

import pytest
from asgiref.sync import SyncToAsync, async_to_sync, sync_to_async
from django.db import Error, connection, connections, transaction
from django.db.models import Value
from django.db.transaction import TransactionManagementError
from django.test import TestCase
from django.test.utils import CaptureQueriesContext
from django.urls import resolve

from agentkit.models import Conversation
from agentkit.sql import django_internals
from tests.sql.connections import on_postgresql, select_one, spare_connection
from tests.support.processes import ROOT

HOMES = {
    "sql/django_internals.py": """atomic_blocks _from_testcase needs_rollback validate_no_broken_transaction
        check_constraints run_on_commit execute_wrappers _close closed_in_transaction create_cursor queries_logged
        get_compiler get_converters default_cols annotation_select has_filters""",
    "sql/postgres.py": """sqlstate transaction_status uses_server_side_binding autocommit cursor_factory
        prepare_threshold RawCursor ClientCursor wrap_database_errors backend_pid pgconn putconn""",
    "models/routed_key.py": "get_cached_value ct_field fk_field",
    "api/mounting.py": "tried default_kwargs",
    "engine/tools/event_loop.py": "threadlocal",
    "toolkits/viewsets/calling.py": "_non_atomic_requests",
    "toolkits/viewsets/inspecting.py": "_get_serializer _map_serializer_field",
    "toolkits/viewsets/responses.py": "file_to_stream",
    "worker.py": "_close_database close_pool",
}


@pytest.mark.parametrize("home", HOMES)
def test_each_private_name_is_used_in_one_file(home):
    package = ROOT / "agentkit"
    sources = {path.relative_to(package).as_posix(): path.read_text() for path in package.rglob("*.py")}
    for name in HOMES[home].split():
        use = re.compile(rf"""(?<!self)\.{name}\b|attr\([\w.]+, "{name}\"""")
        assert [path for path, source in sources.items() if use.search(source)] == [home], name


def noting(name, seen):
    def wrapper(execute, *args):
        seen.append(name)
        return execute(*args)

    return wrapper


def test_django_lists_the_open_atomic_blocks_outermost_first():
    outer = transaction.atomic()
    inner = transaction.atomic()
    with outer, inner:
        assert django_internals.open_blocks(connection) == [outer, inner]
        assert not django_internals.is_of_test_case(outer)
    assert django_internals.open_blocks(connection) == []


class TestInsideATestCase(TestCase):
    def test_django_marks_the_blocks_of_a_test_case(self):
        blocks = django_internals.open_blocks(connection)
        assert blocks
        assert all(map(django_internals.is_of_test_case, blocks))


def test_django_notes_that_a_transaction_is_broken():
    assert not django_internals.must_roll_back(connection)
    with transaction.atomic():
        django_internals.raise_if_broken(connection)
        transaction.set_rollback(True)
        assert django_internals.must_roll_back(connection)
        with pytest.raises(TransactionManagementError):
            django_internals.raise_if_broken(connection)


@on_postgresql
def test_django_checks_deferred_constraints_on_request():
    with transaction.atomic():
        Conversation.objects.create(agent_name="bot", parent_id="conv_missing")
        with pytest.raises(Error, match="conv_missing"):
            django_internals.check_deferred_constraints(connection)
        transaction.set_rollback(True)


def test_django_runs_commit_hooks_that_were_replaced_and_forgives_robust_ones():
    seen = []

    def wrap(hook):
        def wrapped():
            seen.append("wrapped")
            hook()
            raise ValueError

        return wrapped

    with transaction.atomic():
        transaction.on_commit(lambda: seen.append("first"))
        earlier = django_internals.count_commit_hooks(connection)
        transaction.on_commit(lambda: seen.append("second"))
        django_internals.wrap_commit_hooks(connection, wrap, skip=earlier, robust=True)
    assert seen == ["first", "wrapped", "second"]


def test_django_calls_the_first_execute_wrapper_first():
    seen = []
    with (
        connection.execute_wrapper(noting("earlier", seen)),
        django_internals.first_wrapper(connection, noting("ours", seen)),
    ):
        select_one(connection)
    assert seen == ["ours", "earlier"]


def test_django_keeps_a_connections_state_in_its_attributes_and_wrappers():
    with spare_connection() as spare:
        before = django_internals.fingerprint(spare)
        assert django_internals.fingerprint(spare) == before
        with spare.execute_wrapper(noting("any", [])):
            assert django_internals.fingerprint(spare) != before
        spare.schema_name = "acme"
        assert django_internals.fingerprint(spare) != before


def test_django_connects_through_its_connect_method():
    seen = []

    def wrapper(_, original):
        seen.append("connect")
        original()

    spare = connections.create_connection("default")
    with django_internals.wrapping(spare, "connect", wrapper):
        select_one(spare)
    spare.close()
    assert seen == ["connect"]
    assert "connect" not in vars(spare)


@on_postgresql
def test_django_closes_the_driver_in_one_private_method():
    seen = []
    with spare_connection() as spare:
        django_internals.before_next_close(spare, lambda each: seen.append(each.connection.closed))
        spare.close()
        select_one(spare)
    assert seen == [False]


@on_postgresql
@pytest.mark.parametrize("is_in_transaction", [False, True])
def test_django_closes_a_connection_as_we_mark_one(is_in_transaction):
    def state_after(close):
        with spare_connection() as spare, spare.connection:
            spare.in_atomic_block = is_in_transaction
            close(spare)
            flags = {name: value for name, value in vars(spare).items() if isinstance(value, bool)}
            return flags, spare.connection is None, django_internals.is_closed_in_transaction(spare)

    assert state_after(django_internals.mark_as_closed) == state_after(lambda spare: spare.close())


def test_django_gives_a_cursor_that_no_wrapper_sees():
    seen = []
    connection.ensure_connection()
    with connection.execute_wrapper(noting("wrapper", seen)):
        cursor = django_internals.unwrapped_cursor(connection)
        cursor.execute("SELECT 1")
        assert cursor.fetchone() == (1,)
        cursor.close()
    assert seen == []


def test_django_says_whether_it_logs_queries():
    assert not django_internals.logs_queries(connection)
    with CaptureQueriesContext(connection):
        assert django_internals.logs_queries(connection)


def test_django_keeps_the_database_that_a_queryset_was_given():
    assert django_internals.chosen_database(Conversation.objects.all()) is None
    assert django_internals.chosen_database(Conversation.objects.using("other")) == "other"


def test_django_says_whether_a_queryset_is_filtered():
    assert not django_internals.is_filtered(Conversation.objects.order_by("title"))
    assert django_internals.is_filtered(Conversation.objects.exclude(title=""))


def test_django_uses_a_related_row_that_it_was_given(chat, owner):
    conversation = Conversation.objects.get(pk=chat.pk)
    assert not django_internals.has_loaded(conversation, "owner")
    django_internals.set_loaded(conversation, "owner", owner)
    assert django_internals.has_loaded(conversation, "owner")
    assert conversation.owner is owner


def test_django_compiles_a_query_whose_rows_we_read_as_it_does(chat):
    def columns(row):
        return {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields}

    rows = Conversation.objects.annotate(extra=Value(7)).select_related("owner")
    compiled = django_internals.CompiledQuery(rows, connection)
    with connection.cursor() as cursor:
        cursor.execute(compiled.sql, compiled.params)
        found = cursor.fetchone()
    ours = compiled.parse(connection, found)
    assert len(found) == compiled.width
    assert ours.extra == 7
    assert django_internals.has_loaded(ours, "owner")
    assert columns(ours) == columns(rows.get())
    assert columns(ours.owner) == columns(rows.get().owner)


def test_django_lets_a_generic_key_be_read_by_us_and_set_by_itself(chat, owner):
    chat.subject = owner
    assert chat.subject is owner
    chat.save()
    assert Conversation.objects.get(pk=chat.pk).subject == owner


def test_django_lists_the_includes_that_led_to_a_route():
    *includes, route = resolve("/api/turns/x/").tried[-1]
    assert [str(each.pattern) for each in includes] == ["api/"]
    assert [each.default_kwargs for each in includes] == [{}]
    assert route.name == "turn-detail"


def test_asgiref_notes_its_event_loop_for_the_thread_under_the_names_that_we_set():
    async def look():
        noted = await sync_to_async(lambda: dict(vars(SyncToAsync.threadlocal)))()
        assert noted["main_event_loop"] is asyncio.get_running_loop()
        assert {"main_event_loop_pid", "task_context"} <= set(noted)

    async_to_sync(look)()
