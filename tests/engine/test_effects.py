import threading
import time
from decimal import Decimal

import pytest
from django.db import OperationalError, connection, transaction

import agentkit
from agentkit import ToolContext, ToolError, tool
from tests.project.desk.models import Effect, Ticket
from tests.support.helpers import (
    Crash,
    assert_sound,
    at_every_commit,
    at_once,
    drain,
    eventually,
    in_thread,
    recover,
    statuses,
)
from tests.support.provider import call

EFFECTS = ["external", "idempotent", "atomic", "read"]
many_writers = pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one writer")


@pytest.mark.parametrize("fault", ["crash-before", "crash-after", "drop-before", "drop-after"])
@pytest.mark.parametrize("effect", EFFECTS)
def test_a_fault_at_every_commit_of_a_turn(effect, fault, agent, model):
    attempts = []

    def act(ctx: ToolContext, note: str):
        attempts.append((note, ctx.idempotency_key))
        if effect == "atomic":
            Effect.objects.create(note=note)

    agent(tool(act, effect=effect))
    model.works_through(call("act", note="a"), [call("act", note="b"), call("act", note="c")], None, "Done.")
    for turn in at_every_commit(lambda: attempts.clear() or agentkit.send(agentkit.start("bot"), "hi"), fault):
        assert turn.status == "completed"
        notes = sorted(note for note, _ in attempts)
        if effect == "external" and fault.startswith("crash"):
            assert len(notes) == len(set(notes))
            assert {e.arguments["note"] for e in turn.tool_executions.filter(status="completed")} <= set(notes)
            assert set(statuses(turn)) <= {"completed", "interrupted"}
        else:
            assert statuses(turn) == ["completed"] * 3
            assert sorted(note for note, _ in set(attempts)) == ["a", "b", "c"]  # repeats keep their key
        if effect == "external" and fault.startswith("drop"):
            assert notes == ["a", "b", "c"]
        if effect == "atomic":
            assert sorted(Effect.objects.values_list("note", flat=True)) == ["a", "b", "c"]


def test_after_a_crash_inside_an_external_tool_the_same_call_is_refused(agent, model, chat):
    attempts = []

    @tool
    def refund(amount: Decimal, note: str = ""):
        attempts.append(amount)
        if len(attempts) == 1:
            raise Crash

    agent(refund)
    model.will(call("refund", amount=10), [call("refund", amount="10.00", note=""), call("refund", amount=5)])
    turn = agentkit.send(chat, "hi")
    with pytest.raises(Crash):
        drain()
    recover()
    assert "outcome is unknown" in model.prompts[1].results[0]
    assert statuses(turn) == ["interrupted", "failed", "completed"]
    assert attempts == [10, 5]


@pytest.mark.parametrize("error", [ToolError("no"), RuntimeError()])
def test_an_atomic_tool_that_raises_leaves_no_writes(agent, model, error):
    @tool(effect="atomic")
    def write():
        Effect.objects.create()
        raise error

    model.will(call("write"))
    assert statuses(agentkit.run(agent(write), "hi")) == ["failed"]
    assert Effect.objects.count() == 0


def test_an_atomic_tool_whose_writes_cannot_commit_fails(agent, model, owner):
    write = tool(lambda: str(Ticket.objects.create(owner_id=Ticket().pk)), name="write", effect="atomic")
    model.will(call("write"))
    turn = agentkit.run(agent(write), "hi")
    assert turn.status == "completed"
    assert statuses(turn) == ["failed"]
    assert Ticket.objects.count() == 0
    assert_sound()


def test_an_on_commit_hook_that_raises_does_not_undo_or_repeat_an_atomic_tool(agent, model):
    @tool(effect="atomic")
    def write():
        Effect.objects.create()
        transaction.on_commit(lambda: 1 / 0)

    model.will(call("write"))
    turn = agentkit.run(agent(write), "hi")
    assert turn.status == "completed"
    assert statuses(turn) == ["completed"]
    assert Effect.objects.count() == 1


@many_writers
def test_an_atomic_tool_rolls_back_when_its_claim_is_gone(agent, model, chat):
    @tool(effect="atomic")
    def write(ctx: ToolContext):
        Effect.objects.create()
        in_thread(agentkit.cancel, ctx.turn).result(10)

    agent(write)
    model.will(call("write"))
    turn = agentkit.run(chat, "hi")
    assert turn.status == "cancelled"
    assert statuses(turn) == ["cancelled"]
    assert Effect.objects.count() == 0


@many_writers
def test_two_atomic_tools_that_deadlock_both_finish_once(agent, model):
    tickets = [str(Ticket.objects.create().pk) for _ in range(2)]
    both_hold_one = threading.Barrier(2, timeout=10)
    runs = []

    @tool(effect="atomic")
    def lock(first: int):
        runs.append(first)
        Effect.objects.create()
        Ticket.objects.select_for_update().get(pk=tickets[first])
        if runs.count(first) == 1:
            both_hold_one.wait()
        Ticket.objects.select_for_update().get(pk=tickets[1 - first])

    bot = agent(lock)
    model.default = lambda prompt: "ok" if prompt.results else call("lock", first=int(prompt.items[0][1]))
    turns = at_once([lambda: agentkit.run(bot, "0"), lambda: agentkit.run(bot, "1")])
    assert [statuses(turn) for turn in turns] == [["completed"]] * 2
    assert len(runs) == 3
    assert Effect.objects.count() == 2


def test_an_external_tool_that_loses_its_database_is_not_run_again(agent, model):
    attempts = []

    @tool
    def pay():
        attempts.append(1)
        raise OperationalError("gone")

    model.will(call("pay"), call("pay"))
    assert statuses(agentkit.run(agent(pay), "hi")) == ["interrupted", "failed"]
    assert attempts == [1]


@pytest.mark.parametrize(
    ("effect", "status"),
    [("external", "interrupted"), ("idempotent", "interrupted"), ("read", "failed"), ("atomic", "failed")],
)
def test_a_tool_past_its_timeout_is_abandoned(agent, model, effect, status):
    release = threading.Event()

    def slow():
        Effect.objects.create()
        release.wait(0.5 if (effect, connection.vendor) == ("atomic", "sqlite") else 30)
        return "late"

    model.will(call("slow"))
    turn = agentkit.run(agent(tool(slow, effect=effect, timeout=0.1)), "hi")
    release.set()
    eventually(lambda: "agentkit-tool" not in [thread.name for thread in threading.enumerate()])
    execution = turn.tool_executions.get()
    assert turn.status == "completed"
    assert execution.status == status
    assert execution.error["code"] == "timeout"
    assert execution.result is None
    assert Effect.objects.count() == (effect != "atomic")
    if status == "interrupted":
        assert execution.late_outcome["result"] == "late"
    assert_sound()


@pytest.mark.parametrize("effect", EFFECTS)
def test_a_tool_within_its_timeout_completes(agent, model, effect):
    model.will(call("quick"))
    turn = agentkit.run(agent(tool(lambda: Effect.objects.create().key, name="quick", effect=effect, timeout=30)), "hi")
    assert turn.status == "completed"
    assert statuses(turn) == ["completed"]
    assert Effect.objects.count() == 1


@many_writers
def test_a_slow_atomic_tool_outlives_the_idle_timeout(agent, model, configure):
    configure(STALE_AFTER=1, HEARTBEAT_INTERVAL=0.2)
    runs = []
    slow = tool(lambda: runs.append((Effect.objects.create(), time.sleep(2))), name="slow", effect="atomic")
    model.will(call("slow"))
    assert statuses(agentkit.run(agent(slow), "hi")) == ["completed"]
    assert len(runs) == 1
    assert Effect.objects.count() == 1


def drop_connection():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()" if connection.vendor == "postgresql" else "SELECT connection_id()")
        (pid,) = cursor.fetchone()
    kill = f"SELECT pg_terminate_backend({pid}, 5000)" if connection.vendor == "postgresql" else f"KILL {pid}"
    in_thread(lambda: connection.cursor().execute(kill)).result(10)


@many_writers
@pytest.mark.parametrize("effect", EFFECTS)
def test_a_dropped_connection_is_recovered_from(agent, model, chat, effect):
    runs = []

    def act():
        runs.append(Effect.objects.create())
        if len(runs) == 1:
            drop_connection()

    agent(tool(act, effect=effect))
    model.will(call("act"))
    drop_connection()
    turn = agentkit.run(chat, "hi")
    assert turn.status == "completed"
    assert statuses(turn) == ["completed"]
    assert Effect.objects.count() == 1
    assert turn.recoveries == 0
