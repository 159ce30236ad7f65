"""A worker commits a step without first looking, and the fence catches whatever changed meanwhile."""

import threading
from datetime import timedelta

import pytest
from django.db import OperationalError, connection, connections
from django.utils import timezone

import agentkit
from agentkit import ToolContext, tool
from agentkit.engine.locks import locked_conversation
from agentkit.models import Conversation, Message, ToolExecution
from agentkit.sql import database
from agentkit.tasks import advance_turn
from tests.project.desk.models import Person
from tests.support.helpers import age, assert_sound, drain, eventually, fresh, in_thread, statuses, sweep, transcript
from tests.support.provider import Raw, Reply, call

on_postgresql = pytest.mark.skipif(connection.vendor != "postgresql", reason="only there is a commit one statement")


@pytest.fixture
def ran(agent):
    runs = []
    agent(tool(lambda: runs.append(1), name="pay"))
    return runs


def value(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0]


def hold_up_a_waiter(seconds):
    eventually(lambda: value("SELECT count(*) FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"))
    value(f"SELECT pg_sleep({seconds})")


def prepared_here():
    return value("SELECT count(*) FROM pg_prepared_statements")


def test_a_message_and_a_turn_added_during_a_model_call_cost_no_second_call_or_effect(ran, model, chat):
    def interfere(prompt):
        in_thread(agentkit.add_message, chat, "Note").result()
        in_thread(agentkit.send, chat, "Next").result()
        return call("pay")

    model.will(interfere, "Paid.", "Noted.")
    agentkit.send(chat, "Pay")
    drain()

    assert [text for _, text in transcript(chat)] == ["Pay", "Note", "", "null", "Paid.", "Next", "Noted."]
    assert len(ran) == 1
    assert len(model.prompts) == 3
    assert_sound()


def test_an_owner_deactivated_during_a_model_call_gets_no_tool_run(ran, model, chat):
    model.will(lambda _: (in_thread(Person.objects.update, is_active=False).result(), call("pay"))[1])
    assert statuses(agentkit.run(chat, "Pay")) == ["denied"]
    assert ran == []


def test_a_tool_sees_the_conversation_as_it_is_now(agent, model, chat):
    def look(ctx: ToolContext) -> list:
        return [ctx.conversation.title, ctx.conversation.last_message_sequence, ctx.user.username]

    agent(tool(look))
    model.will(lambda _: (in_thread(Conversation.objects.update, title="New").result(), call("look"))[1])
    assert agentkit.run(chat, "Look").tool_executions.get().result == ["New", 2, "owner"]


def test_a_late_bill_stays_on_a_turn_that_another_worker_has_taken(model, chat, monkeypatch):
    monkeypatch.setattr(database, "is_shared", lambda: False)  # no heartbeat, which would cut the first request
    late = threading.Event()
    second = threading.Event()
    model.will(Reply(["Late"], usage=(100, 1), before={0: late}), Reply(["Done."], usage=(10, 1), before={0: second}))
    turn = agentkit.send(chat, "Hi")
    first_worker = in_thread(advance_turn, turn.pk)
    eventually(lambda: model.prompts)
    age(60)
    sweep()
    second_worker = in_thread(advance_turn, turn.pk)
    eventually(lambda: len(model.prompts) == 2)

    late.set()
    first_worker.result(30)
    second.set()
    second_worker.result(30)

    turn = fresh(turn)
    assert turn.output_text == "Done."
    assert turn.usage["input_tokens"] == 110
    assert turn.totals()["usage"]["input_tokens"] == 110


@on_postgresql
@pytest.mark.parametrize(
    ("meanwhile", "status", "runs"),
    [
        (lambda chat, turn: agentkit.cancel(turn), "cancelled", 0),
        (lambda chat, turn: agentkit.add_message(chat, "Note"), "completed", 1),
        (lambda chat, turn: Person.objects.update(is_active=False), "completed", 0),
        (lambda chat, turn: None, "completed", 1),
    ],
    ids=["cancel", "message", "deactivation", "nothing"],
)
def test_a_commit_that_waits_for_the_lock_sees_what_its_holder_did(ran, model, chat, meanwhile, status, runs):
    model.will(Reply(calls=[call("pay")], before={0: (answer := threading.Event())}))
    turn = agentkit.send(chat, "Pay")
    worker = in_thread(advance_turn, turn.pk)
    eventually(lambda: model.prompts)

    with locked_conversation(chat.pk):
        answer.set()
        hold_up_a_waiter(0.05)
        meanwhile(chat, turn)
    worker.result(30)

    assert fresh(turn).status == status
    assert len(ran) == runs
    assert_sound()


@on_postgresql
def test_no_commit_can_land_twice_however_late_a_lost_try_at_it_arrives(ran, model, chat):
    """The connection drops as each is sent. The server gets it only once the worker has made that commit again."""
    lost = []
    landed = []

    def arrive(sql, params):
        import psycopg

        with connections["default"].cursor() as cursor, psycopg.RawCursor(cursor.connection) as raw:
            landed.append(raw.execute(sql, params).fetchone()[0])

    def delay(execute, sql, params, *rest):
        if not sql.startswith("WITH premises"):
            return execute(sql, params, *rest)
        if len(lost) == len(landed):
            lost.append((sql, params))
            raise OperationalError("the connection dropped")
        result = execute(sql, params, *rest)
        in_thread(arrive, *lost[-1]).result()
        return result

    model.will(Raw(500, headers={"Retry-After": "0.01"}), call("pay"), "Paid.")
    turn = agentkit.send(chat, "Pay")
    with connection.execute_wrapper(delay):
        drain()

    assert landed == [False] * 6
    assert fresh(turn).output_text == "Paid."
    assert len(ran) == 1
    assert turn.model_calls.count() == 3
    assert_sound()


@on_postgresql
@pytest.mark.parametrize(
    ("options", "is_prepared"),
    [({}, True), ({"prepare_threshold": None}, False), ({"server_side_binding": True}, False)],
)
def test_steps_are_prepared_unless_the_project_says_otherwise(ran, model, chat, options, is_prepared):
    def run():
        connection.settings_dict = {**connection.settings_dict, "OPTIONS": options}
        return agentkit.run(chat, "Pay").status, prepared_here() > 0

    model.will(*[call("pay")] * 3)
    status, was_prepared = in_thread(run).result()
    assert status == "completed"
    assert was_prepared == is_prepared
    assert len(ran) == 3


@on_postgresql
def test_a_migration_of_the_user_table_fails_no_turn_whose_step_was_prepared(ran, model, chat):
    def widen(length):
        with connection.cursor() as cursor:
            cursor.execute(f"ALTER TABLE {Person._meta.db_table} ALTER last_name TYPE varchar({length})")

    model.will(*[call("pay")] * 3, lambda _: (in_thread(widen, 200).result(), call("pay"))[1], call("pay"))
    try:
        assert agentkit.run(chat, "Pay").status == "completed"
        assert len(ran) == 5
        assert Message.objects.count() == 12
    finally:
        widen(150)


@on_postgresql
def test_a_project_may_reset_the_session_and_make_queries_in_its_execute_wrappers(ran, model, chat):
    def wrapper(execute, sql, params, many, context):
        if sql.startswith("WITH premises"):
            with connection.cursor() as cursor:
                cursor.execute("SELECT set_config('app.tenant', %s, false)", ["acme"])
        return execute(sql, params, many, context)

    model.works_through(*[call("pay")] * 3, "Paid.")
    with connection.execute_wrapper(wrapper):
        for _ in range(2):
            assert agentkit.run(chat, "Pay").output_text == "Paid."
            connection.connection.pgconn.exec_(b"DEALLOCATE ALL")  # unseen by psycopg
    assert agentkit.run(chat, "Pay").output_text == "Paid."
    assert len(ran) == 9


@on_postgresql
def test_a_claim_that_waited_for_the_lock_does_not_leave_the_workers_clock_behind(chat):
    turn = agentkit.send(chat, "Hi")
    with locked_conversation(chat.pk):
        worker = in_thread(advance_turn, turn.pk)
        hold_up_a_waiter(0.2)
        released_at = value("SELECT clock_timestamp()")
    worker.result(30)
    assert released_at < fresh(turn).started_at < fresh(turn).completed_at


def test_without_time_zones_the_databases_clock_is_in_the_projects_zone(settings):
    settings.USE_TZ = False
    turn = agentkit.run("bot", "Hi")
    assert abs(turn.completed_at - timezone.now()) < timedelta(minutes=5)


def test_a_row_that_cannot_be_read_fails_the_turn(ran, model, chat):
    model.will(call("pay"))
    agentkit.run(chat, "Pay")
    with connection.cursor() as cursor:
        cursor.execute(f"UPDATE {ToolExecution._meta.db_table} SET result = 'not JSON'")
    assert agentkit.run(chat, "Again").error["code"] == "internal_error"


def test_instructions_are_read_once_although_the_first_commit_has_to_be_made_again(agent, chat):
    def instructions(ctx):
        in_thread(agentkit.add_message, chat, "Read").result()
        return "Help."

    agent(instructions=instructions)
    agentkit.run(chat, "Hi")
    assert [text for _, text in transcript(chat)] == ["Hi", "Read", "Done."]
