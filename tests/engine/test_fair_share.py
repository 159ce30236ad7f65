import re
import threading
from datetime import UTC, datetime

import pytest
from django.db import connection, transaction

import agentkit
from agentkit import Approval, reasoning, signals, testing, tool
from agentkit.definitions import registry
from agentkit.models import Conversation, Turn
from agentkit.tasks import advance_turn
from tests.engine.counting import database_work
from tests.support.helpers import Crash, age, at_once, drain, eventually, fresh, in_thread, queued, send_for, sweep
from tests.support.provider import Raw, Reply, call

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)
needs_row_locks = pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has no row locks")


def order(model):
    return [prompt.texts("user")[0] for prompt in model.prompts]


@pytest.fixture
def orphan(agent, model):
    """Gives a running turn of north's, whose worker has died."""

    def crash():
        raise Crash

    def orphan():
        agent(tool(crash))
        model.will(call("crash"))
        turn = send_for("north", "orphan")
        with pytest.raises(Crash):
            drain()
        return turn

    return orphan


def test_tenants_take_turns_and_each_keeps_its_order(model):
    for tenant, count in (("a", 6), ("b", 3), ("c", 1)):
        for number in range(count):
            send_for(tenant, f"{tenant}{number}")
    drain()
    served = order(model)
    assert [sorted(served[:3]), sorted(served[3:5]), sorted(served[5:7])] == [
        ["a0", "b0", "c0"],
        ["a1", "b1"],
        ["a2", "b2"],
    ]
    assert served[7:] == ["a3", "a4", "a5"]


def test_turns_with_no_tenant_get_a_share_where_there_are_tenants(model, configure):
    configure(TENANT_RESOLVER="tests.project.hooks.tenant_from_header", MAX_RUNNING_TURNS=1)
    for tenant in ("a", "a", "a", ""):
        send_for(tenant, tenant or "none")
    drain()
    assert "none" in order(model)[:2]


def test_a_project_without_tenants_makes_no_query_about_them(chat, configure):
    configure(MAX_RUNNING_TURNS=1)
    statements = []
    with connection.execute_wrapper(lambda execute, sql, *rest: statements.append(sql) or execute(sql, *rest)):
        turn = agentkit.send(chat, "hi")
        drain()
        advance_turn(turn.pk)
    assert fresh(turn).status == "completed"
    assert [sql for sql in statements if re.search(r"tenantlimit|\bline. [=>]", sql)] == []


def test_a_claim_reads_as_much_behind_a_long_line_as_behind_a_short_one(configure):
    configure(MAX_RUNNING_TURNS=5)
    costs = []
    for count in (2, 2, 30):
        for _ in range(count):
            send_for("north")
        hint = queued()[0]
        with database_work() as work:
            advance_turn(hint)
        costs.append(vars(work))
    assert costs[1] == costs[2]


def test_a_hint_that_was_spent_on_another_turn_is_made_up_for_even_if_that_one_is_deleted():
    turns = [send_for(tenant) for tenant in ("a", "b")]
    queued()
    advance_turn(turns[0].pk)
    done, waiting = sorted(map(fresh, turns), key=lambda turn: turn.status)
    done.conversation.delete()
    advance_turn(done.pk)
    assert fresh(waiting).status == "completed"


def test_a_worker_leaves_alone_a_turn_that_another_process_is_about_to_run(agent, model):
    hint = send_for("north").pk
    drain()
    agent(sub_agents=[agent(name="child")])
    model.will(
        [call("child", task="one"), call("child", task="two")],
        lambda prompt: in_thread(advance_turn, hint).result() or "One.",
    )
    threads = []
    signals.turn_started.connect(receiver := lambda **_: threads.append(threading.get_ident()))
    try:
        agentkit.run("bot", "hi", tenant="north")
    finally:
        signals.turn_started.disconnect(receiver)
    assert threads == [threading.get_ident()] * 3


def test_turns_that_an_earlier_release_stored_or_claimed_are_put_right(model):
    claimed, stored = send_for("north", "claimed"), send_for("north", "stored")
    Turn.objects.filter(pk=claimed.pk).update(status="completed", active=None)
    Turn.objects.filter(pk=stored.pk).update(line=None, in_line_since=None)
    drain()
    assert order(model) == ["stored"]
    assert not Turn.objects.exclude(line=None).exists()


@needs_row_locks
def test_a_conversation_that_is_locked_holds_up_only_its_own_turn(model):
    locked, other = send_for("north", "locked"), send_for("north", "other")
    queued()
    with transaction.atomic():
        Conversation.objects.select_for_update().get(pk=locked.conversation_id)
        in_thread(advance_turn, other.pk).result(30)
        patient = in_thread(advance_turn, other.pk)
        assert order(model) == ["other"]
    patient.result(30)
    drain()
    assert order(model) == ["other", "locked"]


def test_a_turn_that_backs_off_gives_its_worker_to_a_tenant_that_waits(model):
    def limited(prompt):
        in_thread(send_for, "south", "south").result()
        return Raw(429, headers={"Retry-After": "5"})

    model.will(limited)
    turn = send_for("north", "north")
    drain()
    assert order(model) == ["north", "south"]
    assert fresh(turn).timeline[-1]["reason"] == "retry"
    age(6)
    sweep()
    drain()
    assert fresh(turn).status == "completed"


def test_it_sleeps_on_if_those_that_wait_are_its_own_or_are_held_by_their_limit(model, orphan, tenants):
    tenants["north"] = {"MAX_RUNNING_TURNS": 1}
    orphan()
    send_for("north")
    turn, _ = send_for("south"), send_for("south")
    Turn.objects.exclude(line=None).filter(conversation__tenant="north").update(in_line_since=LONG_AGO)
    model.will(Raw(429, headers={"Retry-After": "0.3"}))
    drain()
    assert fresh(turn).status == "completed"


class TestTheLimit:
    @pytest.fixture(autouse=True)
    def _one_at_a_time(self, configure):
        configure(MAX_RUNNING_TURNS=1)

    @pytest.mark.parametrize("ending", ["recovered", "stale", "cancelled", "deleted"])
    def test_it_holds_after_a_crash_and_the_next_turns_start_when_there_is_room(self, model, orphan, configure, ending):
        first = orphan()
        age()
        held = [send_for("north", "second"), send_for("north", "third")]
        send_for("south", "south")
        drain()
        assert order(model) == ["orphan", "south"]

        configure(MAX_RECOVERIES=int(ending == "recovered"))
        {"cancelled": lambda: agentkit.cancel(first), "deleted": first.conversation.delete}.get(ending, sweep)()
        drain()
        assert order(model)[2:4] == ["second", "third"]
        assert [fresh(turn).status for turn in held] == ["completed"] * 2

    def test_many_workers_at_once_keep_to_it_and_to_the_order(self, model):
        running = []

        def count(prompt):
            running.append(in_thread(Turn.objects.filter(status="running").count).result())
            return Reply(["ok"], delay=0.02)

        model.default = count
        for number in range(6):
            send_for("north", str(number))
        while hints := queued():
            at_once([lambda hint=hint: advance_turn(hint) for hint in hints])
        assert running == [1] * 6
        assert order(model) == list("012345")

    def test_health_does_not_take_its_backlog_for_a_lack_of_workers_between_two_turns(self):
        for _ in range(3):
            send_for("north")
        age()
        advance_turn(queued()[0])
        assert agentkit.health()["turns"]["pending_at_limit"] == 2
        assert agentkit.health()["ok"]

    def test_a_turn_that_waits_for_a_person_does_not_count(self, agent, model, owner):
        agent(tool(lambda: "A", name="a", approval=Approval()))
        model.will(call("a"))
        turns = [send_for("north", owner=owner) for _ in range(2)]
        drain()
        assert [fresh(turn).status for turn in turns] == ["waiting", "completed"]

    def test_a_parent_cant_deadlock_with_what_it_waits_for(self, agent, model):
        def title(turn, **_):
            if turn.input == "hi":
                agentkit.run("child", "A title?", tenant="north").raise_for_status()

        nested = tool(lambda: reasoning.compress_history("Long."), name="nested", effect="read", timeout=30)
        inner = tool(lambda: agentkit.run("child", "inner", tenant="north").status, name="inner", effect="read")
        agent(nested, inner, sub_agents=[agent(name="child")])
        model.will("Title.", [call("child", task="one"), call("child", task="two"), call("nested"), call("inner")])
        signals.turn_started.connect(title)
        try:
            send_for("north")
            drain()
        finally:
            signals.turn_started.disconnect(title)
        assert list(Turn.objects.values_list("status", flat=True)) == ["completed"] * 6

    def test_run_waits_for_room_in_its_tenants_line(self, orphan):
        first = orphan()
        running = in_thread(agentkit.run, "bot", "here", tenant="north")
        eventually(Turn.objects.filter(input="here").exclude(line=None).exists)
        assert not running.done()
        Turn.objects.filter(pk=first.pk).update(heartbeat_at=LONG_AGO)  # with no worker to sweep it
        assert running.result(30).status == "completed"

    @pytest.mark.parametrize("raised", [3, None, 10**12])
    def test_when_it_is_raised_one_hint_brings_the_others_back(self, orphan, tenants, raised):
        orphan()
        held = [send_for("north") for _ in range(3)]
        drain()
        tenants["north"] = {"MAX_RUNNING_TURNS": raised}
        advance_turn(held[0].pk)
        assert len(queued()) >= 3  # two for the new room, and one for the turn that has ended

    def test_a_turn_that_fails_before_it_runs_passes_its_hint_on(self, agent, orphan):
        first = orphan()
        agent(name="retired")
        unknown, behind = send_for("north", agent="retired"), send_for("north")
        drain()
        del registry.agents["retired"]
        agentkit.cancel(first)
        drain()
        assert [fresh(unknown).status, fresh(behind).status] == ["waiting", "completed"]

    def test_the_test_helpers_keep_to_it(self, agent, model):
        agent(tool(lambda: "A", name="a", effect="read"))
        model.will(call("a"))
        turns = [send_for("north") for _ in range(2)]
        testing.crash(at_step=1)
        testing.run_queued()
        assert [fresh(turn).status for turn in turns] == ["running", "pending"]
        testing.recover()
        assert [fresh(turn).status for turn in turns] == ["completed"] * 2
