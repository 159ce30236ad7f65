import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from datetime import timedelta
from io import StringIO
from itertools import count

import pytest
from django.apps import apps
from django.core.cache import cache
from django.core.management import call_command
from django.db import OperationalError, connection, connections, transaction
from django.db.models import F

import agentkit
from agentkit.exceptions import Conflict
from agentkit.models import Conversation, Delivery, ToolExecution, Turn
from agentkit.tasks import advance_turn, deliver
from tests.project import celery_app

# For `at_every_commit`. One is enough for `make test`.
FAULTS = ["crash-after", *(pytest.param(each, marks=pytest.mark.slow) for each in ("drop-before", "drop-after"))]


class Crash(BaseException):
    """Stands for SIGKILL: nothing catches it."""


def queued(queue="celery"):
    """Take the ids of the turns and deliveries that are on the in-memory broker."""
    ids = []
    with celery_app.connection_for_read() as broker:
        while message := broker.default_channel.basic_get(queue, no_ack=True):
            ids.append(message.payload[0][0])
    return ids


def drain():
    """Be a worker with one slot, until the broker is empty."""
    while ids := queued():
        for pk in ids:
            (deliver if pk.startswith("dlv_") else advance_turn)(pk)


def cancel_all(turns):
    """While a worker may still be ending some of them."""
    for turn in turns:
        with suppress(Conflict):
            agentkit.cancel(turn)


def empty_tables():
    kept = ("auth_permission", "django_content_type")
    tables = {model._meta.db_table for model in apps.get_models(include_auto_created=True)} - set(kept)
    with connection.constraint_checks_disabled(), transaction.atomic(), connection.cursor() as cursor:
        for table in tables:
            cursor.execute(f"DELETE FROM {table}")
    queued()
    cache.clear()


def fresh(row):
    return type(row).objects.get(pk=row.pk)


def sweep(*arguments):
    call_command("sweep_stale_turns", *arguments, stdout=(out := StringIO()))
    return out.getvalue()


def age(seconds=3600):
    """Let time pass for every turn, wait and delivery."""
    clocks = {
        Turn: ("created_at", "started_at", "heartbeat_at", "deadline_at", "wake_at", "unknown_since", "outage_since"),
        ToolExecution: ("wait_expires_at",),
        Delivery: ("created_at", "run_after", "resend_at"),
    }
    for table, names in clocks.items():
        table.objects.update(**{name: F(name) - timedelta(seconds=seconds) for name in names})


def recover():
    queued()
    age()
    sweep()
    drain()


def eventually(condition, seconds=30, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)
    return value


def in_thread(function, *args, **kwargs):
    future = Future()

    def run():
        try:
            try:
                value = function(*args, **kwargs)
            finally:
                connections.close_all()
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(value)

    threading.Thread(target=run, daemon=True).start()
    return future


def at_once(functions):
    barrier = threading.Barrier(len(functions))
    futures = [in_thread(lambda function=function: (barrier.wait(), function())[1]) for function in functions]
    return [future.result(60) for future in futures]


@contextmanager
def at_commit(number, fault):
    """Make this thread's Nth commit go wrong. Yields a list that says whether there was one.

    Faults: crash-before, crash-after, and the same two for a connection that drops: drop-before, drop-after.
    """
    real = connection.commit
    commits = []
    happened = []

    def fail():
        happened.append(fault)
        connection.run_on_commit = []
        raise Crash if fault.startswith("crash") else OperationalError("the connection dropped")

    def commit():
        commits.append(None)
        if happened or len(commits) != number:
            return real()
        real() if fault.endswith("after") else connection.rollback()
        return fail()

    def statement(execute, sql, *args):
        is_whole_transaction = sql.startswith("WITH premises")
        if is_whole_transaction and not happened and len(commits) + 1 == number and fault.endswith("before"):
            fail()
        return execute(sql, *args)

    connection.commit = commit
    try:
        with connection.execute_wrapper(statement):
            yield happened
    except Crash:
        pass
    finally:
        del connection.commit


def transcript(conversation):
    return [(message.role, message.text) for message in conversation.messages.all()]


def statuses(turn):
    return [execution.status for execution in turn.tool_executions.all()]


def broken_invariants(conversation):
    """What must hold at every commit, whatever has happened."""
    conversation = fresh(conversation)
    messages = list(conversation.messages.all())
    turns = list(conversation.turns.all())
    # A replay's numbers go on from its original's.
    first_message, first_turn = (messages[0].sequence, turns[0].sequence) if conversation.is_replay else (1, 1)
    if [each.sequence for each in messages] != list(range(first_message, conversation.last_message_sequence + 1)):
        yield "a gap in the messages"
    if [turn.sequence for turn in turns] != list(range(first_turn, first_turn + len(turns))):
        yield "a gap in the turns"
    unended = [turn for turn in turns if not turn.has_ended]
    if sum(bool(turn.active) for turn in turns) != bool(unended):
        yield "not exactly one active turn"
    asked = [block["execution"] for m in messages for block in m.content if block["type"] == "tool_call"]
    answered = [message.tool_execution_id for message in messages if message.tool_execution_id]
    still_open = [e.pk for turn in unended for e in turn.tool_executions.in_foreground().open()]
    if sorted(asked) != sorted(answered + still_open):
        yield "not exactly one result a call"
    for execution in ToolExecution.objects.filter(turn__conversation=conversation, background=True):
        if (execution.is_open and execution.child_turn.has_ended) or told(execution) != is_to_be_told(execution):
            yield "not exactly one outcome a background call"
    if any(turn.model_calls.filter(status="running").exists() for turn in turns if turn.status != "running"):
        yield "a model call that outlived its claim"


def told(execution):
    """How many turns bring the outcome of a background call."""
    return Turn.objects.filter(options__outcome_of=execution.pk).count()


def is_to_be_told(execution):
    """Not while people have the conversation, and not that the person whom the agent asked for has come."""
    side_turn = execution.child_turn
    is_put_off = side_turn.engine_options.is_deferred and side_turn.conversation.root.is_with_people
    has_come = execution.result == "A person has taken over."
    asked_in = execution.turn.root_turn or execution.turn
    if is_put_off or asked_in.is_withdrawn:  # it may have been told between two spells with people, or before the edit
        return min(told(execution), 1)
    return side_turn.has_ended and not has_come


def assert_sound():
    for conversation in Conversation.objects.all():
        assert list(broken_invariants(conversation)) == []


def at_every_commit(begin, fault):
    """Run what `begin` sends again and again, with a fault one commit later each time. Yields it, recovered."""
    for number in count(1):
        empty_tables()
        turn = begin()
        with at_commit(number, fault) as happened:
            drain()
        assert_sound()
        recover()
        assert_sound()
        yield fresh(turn)
        if not happened:
            assert number > 4
            return


def send_for(tenant, text="hi", agent="bot", **options):
    return agentkit.send(agentkit.start(agent, tenant=tenant, **options), text)


def everything_stored():
    """All of agentkit's rows, as text."""
    tables = apps.get_app_config("agentkit").get_models()
    return repr([list(table._base_manager.values_list()) for table in tables])
