import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager
from datetime import timedelta
from io import StringIO
from itertools import count

from django.apps import apps
from django.core.cache import cache
from django.core.management import call_command
from django.db import OperationalError, connection, connections, transaction

from agentkit.models import Conversation, Turn
from agentkit.tasks import advance_turn
from tests.project import celery_app


class Crash(BaseException):
    """Stands for SIGKILL: nothing catches it."""


def queued(queue="celery"):
    """Take the turn ids that are on the in-memory broker."""
    ids = []
    with celery_app.connection_for_read() as broker:
        while message := broker.default_channel.basic_get(queue, no_ack=True):
            ids.append(message.payload[0][0])
    return ids


def drain():
    """Be a worker with one slot, until the broker is empty."""
    while ids := queued():
        for turn_id in ids:
            advance_turn(turn_id)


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
    """Let time pass for every turn."""
    for turn in Turn.objects.all():
        names = ("created_at", "started_at", "heartbeat_at", "deadline_at", "wake_at", "unknown_since")
        times = {name: getattr(turn, name) - timedelta(seconds=seconds) for name in names if getattr(turn, name)}
        Turn.objects.filter(pk=turn.pk).update(**times)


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
    real, commits, happened = connection.commit, [], []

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
    messages, turns = list(conversation.messages.all()), list(conversation.turns.all())
    if [message.sequence for message in messages] != list(range(1, conversation.last_message_sequence + 1)):
        yield "a gap in the messages"
    if [turn.sequence for turn in turns] != list(range(1, len(turns) + 1)):
        yield "a gap in the turns"
    unended = [turn for turn in turns if not turn.has_ended]
    if sum(bool(turn.active) for turn in turns) != bool(unended):
        yield "not exactly one active turn"
    asked = [block["execution"] for m in messages for block in m.content if block["type"] == "tool_call"]
    answered = [message.tool_execution_id for message in messages if message.tool_execution_id]
    still_open = [e.pk for turn in unended for e in turn.tool_executions.open()]
    if sorted(asked) != sorted(answered + still_open):
        yield "not exactly one result a call"
    if any(turn.model_calls.filter(status="running").exists() for turn in turns if turn.status != "running"):
        yield "a model call that outlived its claim"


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
