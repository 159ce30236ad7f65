"""Tools that are slow but healthy, for longer than STALE_AFTER. No turn is swept for their sake."""

from datetime import timedelta

import pytest
from django.db import connection
from django.db.models.expressions import RawSQL
from django.utils import timezone

from agentkit import tool
from agentkit.models import ToolExecution, Turn
from tests.project.desk.models import Effect, Ticket
from tests.support.helpers import eventually, statuses, sweep
from tests.support.provider import call
from tests.support.turns import by_input
from tests.tenants.turns import ask, begin, postgresql, run, write

pytestmark = postgresql

STALE_AFTER = 2


@pytest.fixture(autouse=True)
def short_lease(configure):
    configure(STALE_AFTER=STALE_AFTER, HEARTBEAT_INTERVAL=0.2)


def sweep_until_every_turn_has_outlived_its_lease():
    later = timezone.now() + timedelta(seconds=STALE_AFTER + 0.5)

    def have_all_beaten():
        sweep()
        assert not Turn.objects.filter(recoveries__gt=0).exists()
        return not Turn.objects.filter(status="running", heartbeat_at__lt=later).exists()

    eventually(have_all_beaten, pause=0.1)


def test_an_atomic_tool_in_one_long_fetch_holds_up_no_heartbeat(agent, model, release):
    @tool(effect="atomic")
    def report():
        # A server-side cursor does its work in the fetch, which here waits for the test's lock.
        waits = RawSQL("pg_advisory_xact_lock(1)::text", [])
        return len(list(Ticket.objects.annotate(waits=waits).iterator()))

    Ticket.objects.create()
    agent(report, tool(lambda: write("paid") and release.wait(100), name="pay"))
    model.default = by_input(Report=[call("report")], Pay=[call("pay")])
    ask("SELECT pg_advisory_lock(1)")
    try:
        turns = [begin(text=text) for text in ["Report", *["Pay"] * 8]]
        eventually(lambda: Effect.objects.count() == 8)
        eventually(lambda: ask("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'advisory'"))

        sweep_until_every_turn_has_outlived_its_lease()
    finally:
        connection.close()
    release.set()

    assert [statuses(turn.result(30)) for turn in turns] == [["completed"]] * 9


def test_eight_slow_atomic_tools_take_turns_at_a_pool_of_four_while_other_turns_go_on(open_pool, agent, model, release):
    open_pool(4)
    began = []

    @tool(effect="atomic")
    def slow():
        began.append(write())
        release.wait(100)

    agent(slow)
    model.default = by_input(Slow=[call("slow")])
    turns = [begin(text="Slow") for _ in range(8)]
    eventually(lambda: ToolExecution.objects.filter(status="running").count() == 8)

    sweep_until_every_turn_has_outlived_its_lease()
    assert run(text="Hello").status == "completed"
    assert len(began) == 3
    release.set()

    assert [statuses(turn.result(30)) for turn in turns] == [["completed"]] * 8
    assert Effect.objects.count() == 8
