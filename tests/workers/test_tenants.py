"""Tenants on real workers: a schema each, by hand or with django-tenants, and row-level security."""

import json
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from django.db import connection

import agentkit
from agentkit import Approval, tool
from tests.project.desk.agents import act
from tests.support.helpers import assert_sound
from tests.support.policies import notes_of, row_level_security
from tests.support.processes import ROOT, PgBouncer, database_url
from tests.support.provider import call
from tests.support.schemas import create_schemas, drop_schemas, effects_in
from tests.support.turns import all_ended, ended, send, until

pytestmark = [pytest.mark.services, pytest.mark.skipif(connection.vendor != "postgresql", reason="needs PostgreSQL")]

TENANTS = ("north", "south")
POOL = {"pool": {"min_size": 2, "max_size": 16}}


@pytest.fixture
def schemas(configure):
    configure(TURN_CONTEXT="tests.project.hooks.in_tenants_schema")
    create_schemas(*TENANTS)
    yield
    drop_schemas(*TENANTS)


@pytest.fixture
def policy(configure):
    configure(TURN_CONTEXT="tests.project.hooks.under_row_level_security")
    with row_level_security():
        yield


@pytest.fixture
def empty_database():
    name = f"{connection.settings_dict['NAME']}_shops"
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE DATABASE {name}")
        yield urlsplit(database_url())._replace(path=f"/{name}").geturl()
        cursor.execute(f"DROP DATABASE {name} WITH (FORCE)")


def send_refunds(model, effect, count):
    model.default = lambda prompt: "Done." if prompt.results else call(effect, note=prompt.texts("user")[-1])
    for tenant in TENANTS * (count // 2):
        send(tenant, tenant=tenant)
    all_ended()


def test_forty_refunds_on_a_pool_each_land_in_their_own_schema(schemas, start_worker, model):
    start_worker(pool="threads", slots=8, database_options=POOL)

    send_refunds(model, "atomic", 40)

    for tenant in TENANTS:
        assert [note for note, _ in effects_in(tenant)] == [tenant] * 20


def test_settings_that_are_local_to_a_transaction_hold_through_pgbouncer(policy, start_worker, model):
    with PgBouncer(database_url()) as pooler:
        start_worker(pool="threads", slots=6, database_url=pooler.url)
        send_refunds(model, "atomic", 10)
        send_refunds(model, "external", 10)

    for tenant in TENANTS:
        assert notes_of(tenant) == [tenant] * 10


@pytest.mark.usefixtures("short_lease", "policy")
def test_an_approved_refund_whose_worker_is_killed_under_a_policy_is_paid_once(start_worker, agent, model, gate, staff):
    agent(tool(act, name="pay", approval=Approval(permission="desk.approve")), name="cashier")
    pay = call("pay", gate=gate.path)
    model.works_through(pay, pay, "Someone must check.")
    victim = start_worker("--include=tests.workers.cashier", pool="threads", database_options=POOL)
    turn = send(agent="cashier", tenant="north")
    agentkit.approve(until(turn.tool_executions.awaiting_decision().first), by=staff)
    until(gate.entrants)  # it has paid, and its transaction is open

    victim.kill()
    gate.open()
    start_worker("--include=tests.workers.cashier", pool="threads", database_options=POOL)

    until(lambda: not turn.tool_executions.first().is_open)
    assert len(gate.entrants()) == 1
    assert ended(turn).status == "completed"
    assert [execution.error["code"] for execution in turn.tool_executions.all()] == ["interrupted", "repeated_call"]
    assert_sound()


@pytest.mark.parametrize("limit_set_calls", [False, True])
def test_a_django_tenants_project_gets_each_refund_in_its_own_schema(
    empty_database, start_worker, model, monkeypatch, limit_set_calls
):
    monkeypatch.setenv("SHOPS_LIMIT_SET_CALLS", str(limit_set_calls))
    model.default = lambda prompt: "Done." if prompt.results else call(prompt.texts("user")[-1])
    options = {"settings_module": "tests.tenants.shops.settings", "database_url": empty_database}
    worker = start_worker(pool="threads", slots=8, database_options=POOL, **options)

    command = [sys.executable, "-m", "tests.tenants.shops"]
    output = subprocess.run(command, cwd=ROOT, env=worker.options["env"], stdout=subprocess.PIPE, check=True).stdout

    assert json.loads(output.splitlines()[-1]) == {
        "north": {"north refunds an order from north": 21, "the caller is still in north": 1},
        "south": {"south refunds an order from south": 20, "south refunds late": 1},
    }
    assert {prompt.system for prompt in model.prompts} == {"You work for north.", "You work for south."}
