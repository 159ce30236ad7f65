import json
import subprocess
import sys
from datetime import timedelta
from io import StringIO

import pytest
from asgiref.sync import async_to_sync
from django.core.management import CommandError, call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

import agentkit
from agentkit import listen, signals
from agentkit.exceptions import Conflict, InvalidInput, NotAllowed
from agentkit.models import Conversation, Delivery, ModelCall, ToolExecution, Turn
from agentkit.models.tenant_limit import TenantLimit
from tests.conftest import person
from tests.support.helpers import age, at_once, drain, fresh, sweep
from tests.support.provider import Raw
from tests.support.troubles import add_calls, interrupted_call, parked_turn
from tests.support.turns import abandoned_turn, send


def problems():
    return [problem["code"] for problem in agentkit.health()["problems"]]


def test_a_quiet_project_is_ok_and_its_report_is_json_data():
    agentkit.run("bot", "hi")
    report = agentkit.health()
    assert report == {
        "ok": True,
        "problems": [],
        "workers": {"alive": None, "broker_reachable": True, "queue": "celery"},
        "turns": {
            "pending": 0,
            "oldest_pending_seconds": 0,
            "pending_at_limit": 0,
            "running": 0,
            "parked_by_outage": 0,
            "without_settings": 0,
        },
        "stale": {"silent": 0, "overdue": 0, "ended": 0},
        "providers": [{"provider": "fake", "calls": 1, "failures": 0, "failing": False, "codes": {}, "tenants": []}],
        "unchecked_calls": 0,
        "listeners": [],
    }
    assert json.loads(json.dumps(report)) == report
    assert async_to_sync(agentkit.ahealth)() == report


def test_an_eager_project_has_no_broker_to_ask(settings):
    settings.CELERY_TASK_ALWAYS_EAGER = True
    assert agentkit.health()["workers"] == {"alive": None, "broker_reachable": None, "queue": None}


def test_a_turn_waits_from_when_it_last_became_claimable(chat):
    first = agentkit.send(chat, "one")
    second = agentkit.send(chat, "two")
    age(280)
    assert problems() == []
    age(30)
    report = agentkit.health()
    assert report["ok"] is False
    assert report["turns"]["pending"] == 1
    assert report["turns"]["oldest_pending_seconds"] >= 310
    assert problems() == ["pending_too_long"]

    agentkit.cancel(first)
    assert problems() == []
    age()
    assert problems() == ["pending_too_long"]
    agentkit.retry(agentkit.cancel(second))
    assert problems() == []


def test_turns_that_wait_at_their_tenants_limit_or_for_a_provider_are_no_problem(configure):
    send(tenant="acme")
    send(tenant="acme")
    parked_turn()
    age()
    abandoned_turn(tenant="acme")
    send(tenant="other")
    configure(MAX_RUNNING_TURNS=1)
    limit = TenantLimit.objects.create(tenant="acme", limit=1)

    report = agentkit.health()
    assert report["ok"]
    assert report["turns"].items() >= {"pending": 1, "pending_at_limit": 2, "running": 1, "parked_by_outage": 1}.items()
    limit.write(limit=2)
    assert problems() == ["pending_too_long"]


def test_a_silent_turn_is_a_problem_once_the_sweep_is_late_and_a_stale_one_for_an_hour():
    turn = abandoned_turn()
    assert agentkit.health()["workers"]["alive"] is True
    age(31)
    report = agentkit.health()
    assert report["stale"] == {"silent": 1, "overdue": 0, "ended": 0}
    assert report["workers"]["alive"] is None
    assert report["ok"]
    age(30)
    assert problems() == ["silent_turns"]
    sweep("--no-resume")
    assert problems() == ["stale_turns"]
    fresh(turn).write(completed_at=timezone.now() - timedelta(minutes=61))
    assert problems() == []


@pytest.mark.parametrize(
    ("failed_and_completed", "is_problem"),
    [
        ({"": (2, 0)}, False),
        ({"": (3, 2)}, True),
        ({"": (3, 3)}, False),
        ({"bad key": (50, 0), "a": (0, 1)}, False),
        ({"a": (2, 1), "b": (1, 0), "busy": (0, 50)}, True),
    ],
)
def test_a_provider_is_failing_when_most_calls_fail_for_most_tenants(failed_and_completed, is_problem):
    for tenant, (failed, completed) in failed_and_completed.items():
        add_calls(failed, "provider_unavailable", tenant=tenant)
        add_calls(completed, tenant=tenant)
    assert problems() == ["provider_failing"] * is_problem


def test_a_providers_figures_are_of_the_calls_that_ended_lately(model):
    model.will(Raw(401))
    agentkit.run("bot", "hi", tenant="acme")
    for count in range(1, 7):
        add_calls(count + 1, "rate_limited", tenant=f"t{count}")
    ago = timezone.now() - timedelta(minutes=6)
    add_calls(2, "provider_timeout", created_at=ago)
    add_calls(9, "stream_cut", created_at=ago, completed_at=ago)
    add_calls(9, "cancelled", status="cancelled")

    report = agentkit.health()
    (provider,) = report["providers"]
    assert provider["codes"] == {"rate_limited": 27, "provider_timeout": 2, "authentication_failed": 1}
    assert [each["tenant"] for each in provider["tenants"]] == ["t6", "t5", "t4", "t3", "t2"]
    assert "30 of 30 model calls to 'fake' failed" in report["problems"][0]["message"]
    assert "rate_limited" in report["problems"][0]["message"]


def test_a_listener_is_a_problem_only_once_it_has_given_up(configure, chat):
    configure(MAX_DELIVERY_ATTEMPTS=2)
    faults = [OSError(), OSError()]

    @listen(signals.turn_finished)
    def notify():
        if faults:
            raise faults.pop()

    agentkit.run(chat, "hi")
    assert agentkit.health()["listeners"] == []
    drain()
    delivery = Delivery.objects.get()
    assert agentkit.health()["listeners"] == [{"listener": delivery.listener, "retrying": 1, "failed": 0}]
    assert problems() == []
    age()
    sweep()
    drain()
    assert problems() == ["failed_deliveries"]
    agentkit.redeliver(delivery)
    drain()
    assert problems() == []


def test_the_command_prints_tenants_as_text_and_fails_if_anything_is_wrong():
    call_command("agent_health", stdout=(out := StringIO()))
    assert out.getvalue().startswith("OK\n")
    add_calls(3, "rate_limited", tenant="\x1b[2J\nOK", provider="\x9b{0}\nOK")
    for options in ((), ("--json",)):
        with pytest.raises(CommandError, match="provider_failing") as raised:
            call_command("agent_health", *options, stdout=(out := StringIO()))
        assert raised.value.returncode == 1
        assert out.getvalue().replace("\n", "").isprintable()
        assert "\nOK" not in out.getvalue()
        assert "[2J" in out.getvalue()
    assert json.loads(out.getvalue()) == agentkit.health()


@pytest.mark.slow
def test_nothing_of_health_is_imported_until_it_is_asked_for():
    code = """
import sys, django
django.setup()
from agentkit import asend, send
import tests.project.urls
assert [name for name in sys.modules if name.startswith(("agentkit.engine.health", "opentelemetry.metrics"))] == []
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
@pytest.mark.skipif(connection.vendor != "postgresql", reason="reads PostgreSQL's plans")
def test_no_query_reads_finished_history(tenants):
    old = {"created_at": timezone.now() - timedelta(days=1), "status": "completed"}
    chats = Conversation.objects.bulk_create(Conversation(agent_name="bot", tenant=f"t{n % 99}") for n in range(5000))
    turns = Turn.objects.bulk_create(Turn(conversation=chat, sequence=1, **old) for chat in chats)
    ToolExecution.objects.bulk_create(ToolExecution(turn=turn, sequence=1, **old) for turn in turns)
    ModelCall.objects.bulk_create(ModelCall(turn=turn, completed_at=old["created_at"], **old) for turn in turns)
    abandoned_turn(tenant="acme")
    send(tenant="acme")
    TenantLimit.objects.create(tenant="acme", limit=1)

    def rows_read(plan):
        own = (plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)) * plan["Actual Loops"]
        return own + sum(map(rows_read, plan.get("Plans", ())))

    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
        with CaptureQueriesContext(connection) as queries:
            agentkit.health()
        assert len(queries) == 11
        for query in list(queries):
            cursor.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {query['sql']}")
            assert rows_read(cursor.fetchone()[0][0]["Plan"]) < 30, query["sql"]


def test_the_first_check_of_an_interrupted_call_stands_and_the_agent_never_learns_of_it(model, owner):
    execution = interrupted_call(model, owner=owner)
    checkers = [person(name, "check_toolexecution") for name in ("ann", "bob")]
    before = agentkit.export(owner)
    assert problems() == ["unchecked_calls"]

    def check(user):
        try:
            return agentkit.mark_checked(execution, by=user, note=f"NOTE of {user}\0")
        except Conflict:
            return None

    (checked,) = filter(None, at_once([lambda user=user: check(user) for user in checkers]))
    assert fresh(execution).check_note == f"NOTE of {checked.checked_by}\ufffd"
    assert problems() == []
    assert agentkit.export(owner) == before
    assert "NOTE" in json.dumps(agentkit.export(owner, include_hidden=True))
    agentkit.run(execution.turn.conversation, "Well?")
    assert "NOTE" not in repr(vars(model.prompts[-1]))

    checked.checked_by.delete()
    assert fresh(execution).checked_by_id is None
    assert problems() == []


def test_a_check_needs_an_interrupted_call_and_the_permission_in_its_tenant(model, owner, configure):
    execution = interrupted_call(model, tenant="acme")
    configure(PERMISSION_CHECKER="tests.project.hooks.has_permission_in_tenant")
    checker = person("checker", "check_toolexecution")
    checker.groups.create(name="other:agentkit.check_toolexecution")
    for user in (None, "checker", owner, checker):
        with pytest.raises(NotAllowed):
            agentkit.mark_checked(execution, by=user)
    checker.groups.create(name="acme:agentkit.check_toolexecution")
    with pytest.raises(InvalidInput, match="2000"):
        agentkit.mark_checked(execution, by=checker, note="x" * 2001)
    completed = ToolExecution.objects.create(turn=execution.turn, sequence=9, status="completed")
    with pytest.raises(Conflict, match="This one is completed"):
        agentkit.mark_checked(completed, by=checker)
    assert async_to_sync(agentkit.amark_checked)(execution, by=checker).checked_by == checker
