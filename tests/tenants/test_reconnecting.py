"""A connection that is made again has the tenant, and one that may still have it is never used for another."""

import gc
import weakref

import pytest
from django.db import OperationalError, connection

import agentkit
from agentkit import Approval, signals, tool
from tests.project.desk.models import Effect
from tests.project.hooks import in_tenants_schema
from tests.support.helpers import eventually, fresh, in_thread, statuses
from tests.support.provider import call
from tests.tenants.turns import ask, drop_other_connections, postgresql, run, write


def after_dropping_connections(step):
    def reply(prompt):
        in_thread(drop_other_connections).result(30)
        return step

    return reply


@postgresql
@pytest.mark.parametrize("effect", ["atomic", "external"])
def test_the_tenant_outlasts_connections_that_drop_during_model_calls(notes, pool_or_none, agent, model, effect):
    act = tool(write, effect=effect, approval=Approval(when=lambda: not write("when")))
    agent(act, output_checks=[lambda ctx, answer: bool(write("check"))])
    model.will(after_dropping_connections(call("write")), after_dropping_connections("Done."))

    turn = run(tenant="north")
    connection.close()

    assert statuses(turn) == ["completed"]
    assert notes("north") == ["when", "written", "check"]


@postgresql
def test_a_tool_that_closes_its_connection_gets_the_tenant_on_the_next(schemas, pool_or_none, agent, model):
    agent(tool(lambda: connection.close() or write(), name="act"))
    model.will(call("act"))

    run(tenant="north")

    assert schemas("north") == ["written"]


@postgresql
def test_an_atomic_tool_whose_connection_drops_is_run_again_for_its_tenant(notes, pool_or_none, agent, model):
    runs = []

    @tool(effect="atomic")
    def act():
        runs.append(write())
        if len(runs) == 1:
            in_thread(drop_other_connections).result(30)

    agent(act)
    model.will(call("act"))

    turn = run(tenant="north")
    connection.close()

    assert statuses(turn) == ["completed"]
    assert len(runs) == 2
    assert notes("north") == ["written"]


@postgresql
def test_a_tool_that_goes_on_past_its_timeout_still_has_its_tenant(schemas, pool_or_none, agent, model, release):
    @tool(timeout=1)
    def slow():
        release.wait(30)
        return write("late")

    agent(slow)
    model.will(call("slow"))
    execution = run(tenant="north").tool_executions.get()
    others = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'SET search%%'"
    eventually(lambda: ask(others) == 0)

    release.set()

    assert eventually(lambda: fresh(execution).late_outcome)["result"] == "late"
    assert schemas("north") == ["late"]


@postgresql
def test_a_receiver_has_the_tenant_though_entering_it_first_met_a_dead_connection(schemas, turn_context, receive):
    errors = [OperationalError("the connection dropped")]

    @turn_context
    def unlucky(turn):
        if errors:
            raise errors.pop()
        with in_tenants_schema(turn):
            yield

    receive(signals.turn_started, lambda **_: write())

    run(tenant="north")

    assert schemas("north") == ["written"]


@postgresql
def test_a_context_that_raises_half_way_in_fails_the_turn_and_leaves_no_tenant(schemas, pool_or_none, turn_context):
    @turn_context
    def suspended_tenant(turn):
        connection.cursor().execute("SET search_path TO north, public")
        raise PermissionError("This tenant is suspended.")
        yield

    def run_and_write():
        turn = agentkit.run("bot", "Go")
        write("the caller's own")
        return turn

    assert in_thread(run_and_write).result(30).error["code"] == "internal_error"
    assert schemas("north") == []


@postgresql
def test_a_context_that_never_resets_leaves_nothing_in_the_pool(schemas, open_pool, turn_context, agent, model):
    open_pool(2)

    @turn_context
    def careless(turn):
        connection.cursor().execute("SET search_path TO north, public")
        yield

    agent(tool(write, effect="atomic"), tool(write, name="pay"))
    model.will(call("write"), call("pay"))

    run()

    assert schemas("north") == ["written", "written"]


@pytest.mark.skipif(connection.vendor != "mysql", reason="a rollback there leaves the session's variables")
def test_a_context_that_cannot_reset_in_a_broken_transaction_leaves_no_tenant(turn_context, agent, model):
    @turn_context
    def with_variable(turn):
        connection.cursor().execute("SET @before = @tenant, @tenant = 'north'")
        try:
            yield
        finally:
            connection.cursor().execute("SET @tenant = @before")

    agent(tool(lambda: Effect.objects.create(note=None), name="act", effect="atomic"))
    model.will(call("act"))

    assert statuses(agentkit.run("bot", "Go")) == ["failed"]
    assert ask("SELECT @tenant") is None


@postgresql
def test_being_ready_to_reconnect_leaves_nothing_behind_for_each_turn(schemas, agent, model):
    agent(tool(write))

    def finalisers_after_a_turn():
        model.will(call("write"), "Done.")
        run(tenant="north")
        gc.collect()
        return sum(type(each) is weakref.finalize for each in gc.get_objects())

    first = finalisers_after_a_turn()
    assert finalisers_after_a_turn() <= first
