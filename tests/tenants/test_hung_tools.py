"""A tool that is out of time gives up its connection, and the locks that go with it."""

import threading

import pytest
from celery.exceptions import SoftTimeLimitExceeded
from django.db import connection, transaction
from django.db.models import F

import agentkit
from agentkit import Budget, ToolContext, tool
from agentkit.engine.runner.heartbeat import heartbeat
from agentkit.models import ToolExecution, Turn
from tests.project.desk.models import Ticket
from tests.support.helpers import eventually, fresh, in_thread, statuses
from tests.support.provider import call
from tests.tenants.turns import ask, begin, in_use, postgresql, run, write

ENDLESS_QUERY = {
    "postgresql": "SELECT pg_sleep(100)",
    "mysql": "SELECT sleep(100)",
    "sqlite": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1e9) SELECT max(i) FROM n",
}


def add_to_ticket(amount):
    Ticket.objects.update(count=F("count") + amount)


@pytest.mark.parametrize("effect", ["atomic", "external"])
@pytest.mark.parametrize("where", ["in Python", "in a query"])
def test_a_tool_past_its_timeout_loses_its_locks_and_what_it_has_not_committed(agent, model, effect, where, release):
    ticket = Ticket.objects.create()
    has_lock = threading.Event()

    def hang():
        with transaction.atomic():
            add_to_ticket(100)
            has_lock.set()
            release.wait(100) if where == "in Python" else ask(ENDLESS_QUERY[connection.vendor])

    agent(tool(hang, effect=effect, timeout=0.2))
    model.will(call("hang"))
    turn = begin()
    eventually(lambda: has_lock.is_set() or turn.done())

    in_thread(add_to_ticket, 1).result(20)

    assert turn.result(20).tool_executions.get().error["code"] == "timeout"
    assert fresh(ticket).count == 1


@pytest.mark.skipif(connection.vendor == "sqlite", reason="it first waits out the lock's timeout")
def test_a_tool_with_no_timeout_loses_even_its_own_turns_lock_once_the_budget_is_spent(
    agent, model, configure, release
):
    configure(HEARTBEAT_INTERVAL=0.1, STALE_AFTER=1)
    has_lock = threading.Event()

    @tool(effect="atomic")
    def hang(ctx: ToolContext):
        agentkit.cancel(ctx.turn)
        has_lock.set()
        release.wait(100)

    agent(hang, budget=Budget(seconds=3))
    model.will(call("hang"))
    running = begin()
    assert has_lock.wait(30)

    assert in_thread(agentkit.cancel, Turn.objects.get()).result(20).status == "cancelled"
    release.set()
    running.result(20)


@postgresql
def test_three_hung_tools_leave_a_pool_of_four_to_other_turns(notes, open_pool, agent, model, release):
    pool = open_pool(4)
    hang = tool(lambda: write("hung") and release.wait(100), name="hang", effect="read", timeout=0.5)
    agent(hang, tool(write, effect="atomic"))
    model.will([call("hang")] * 3, "Done.", call("write"))

    assert statuses(run(tenant="north")) == ["failed"] * 3
    assert statuses(run(tenant="south")) == ["completed"]
    assert notes("south") == ["written"]
    eventually(lambda: in_use(pool) == 0, seconds=10)


@postgresql
def test_a_tool_whose_timeout_passes_as_it_waits_for_the_pool_keeps_no_connection(open_pool, agent, model, release):
    pool = open_pool(2)
    taken = []
    has_queried = threading.Event()

    @tool(timeout=1)
    def hang():
        taken.extend([pool.getconn(), pool.getconn()])  # as other threads of the project might
        try:
            write()
        finally:
            has_queried.set()
            release.wait(100)

    agent(hang)
    model.will(call("hang"))
    turn = begin()
    eventually(lambda: pool.get_stats()["requests_waiting"] == 2)  # the tool, and then the record of its timeout

    for driver in taken:
        pool.putconn(driver)

    assert statuses(turn.result(30)) == ["interrupted"]
    assert has_queried.wait(30)
    eventually(lambda: in_use(pool) == 0, seconds=10)


@postgresql
def test_hung_tools_lose_their_connections_when_their_worker_stops_waiting(open_pool, agent, model, release):
    pool = open_pool(4)
    has_queried = threading.Event()

    @tool(effect="read", timeout=50)
    def crash():
        has_queried.wait(30)
        raise SoftTimeLimitExceeded

    @tool(effect="read", timeout=100)
    def hang():
        write()
        has_queried.set()
        release.wait(100)

    agent(crash, hang)
    model.will([call("crash"), call("hang")])

    with pytest.raises(SoftTimeLimitExceeded):
        run()

    eventually(lambda: in_use(pool) == 0, seconds=10)


@postgresql
def test_a_call_that_is_cancelled_as_it_queues_for_a_connection_never_runs(schemas, open_pool, agent, model, release):
    open_pool(2)
    agent(tool(lambda: write("slow") and release.wait(100), name="slow"), tool(write, name="pay"))
    model.will(call("slow"), call("pay"))
    slow = begin(tenant="north")
    eventually(lambda: schemas("north"))
    queued = begin(tenant="south")
    payment = eventually(ToolExecution.objects.filter(tool_name="pay", status="running").first)

    agentkit.cancel(payment.turn)
    eventually(lambda: any(claim.lost.is_set() for claim in heartbeat.members()))
    release.set()

    assert [slow.result(30).status, queued.result(30).status] == ["completed", "cancelled"]
    assert schemas("south") == []
    assert "did not run" in fresh(payment).late_outcome["error"]["message"]
