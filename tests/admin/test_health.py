import re
from html import unescape

import agentkit
from agentkit.evaluation import replay
from agentkit.models import Delivery, ToolExecution, Turn
from agentkit.models.tenant_limit import TenantLimit
from tests.admin.pages import EVIL, post, table_in, url
from tests.conftest import client_of, person
from tests.support.helpers import age, fresh, sweep
from tests.support.troubles import add_calls, interrupted_call, parked_turn
from tests.support.turns import abandoned_turn, send

HEALTH = "/admin/agentkit/healthpage/"


def test_each_figure_links_to_its_rows_for_those_who_may_see_them(root, model, staff, configure):
    abandoned_turn()
    age()
    sweep("--no-resume")
    abandoned_turn()
    age()
    abandoned_turn(tenant="full")
    configure(MAX_RUNNING_TURNS=1)
    TenantLimit.objects.create(tenant="full", limit=1)
    for tenant in ("full", "full", ""):
        send(tenant=tenant)
    turn = parked_turn()
    interrupted_call(model)
    add_calls(3, "rate_limited", tenant=f"{EVIL}&x=1")
    for status, attempts in [("failed", 10), ("pending", 1), ("running", 2), ("pending", 0)]:
        Delivery.objects.create(turn=turn, listener="shop.notify", reported={}, status=status, attempts=attempts)

    page = root.get(HEALTH).text
    assert EVIL not in page
    assert "nobody has checked them (1)" in page
    counts = re.findall(r'<a href="([^"]+)">(\d+)</a>', page)
    assert [int(count) for _, count in counts] == [1, 2, 2, 1, 1, 1, 1, 5, 3, 3, 3, 2, 1]
    for link, count in counts:
        assert root.get(unescape(link)).context["cl"].result_count == int(count), link

    operator = client_of(person("operator", "view_health", is_staff=True))
    assert HEALTH in operator.get("/admin/").text
    assert "/turn/" not in operator.get(HEALTH).text
    assert client_of(staff).get(HEALTH).status_code == 403
    page = root.get(url(Turn, turn.pk))
    assert "waiting for a provider to come back" in [row[0] for row in table_in(page)]
    assert "Outage since" in page.text


def test_a_providers_links_leave_out_replays_and_intercepted_calls_as_its_counts_do(root):
    replay([agentkit.run("bot", "hi")])
    add_calls(1, "rate_limited")
    add_calls(1, "rate_limited", intercepted_by="shop.guard")

    counts = re.findall(r'<a href="([^"]+)">(\d+)</a>', root.get(HEALTH).text)
    assert [int(count) for _, count in counts] == [2, 1]
    assert [root.get(unescape(link)).context["cl"].result_count for link, _ in counts] == [2, 1]


def test_staff_check_calls_with_a_note_or_in_bulk(model):
    first, second = (interrupted_call(model) for _ in range(2))
    viewer = client_of(person("viewer", "view_toolexecution", is_staff=True))
    checker = client_of(person("checker", "view_toolexecution", "check_toolexecution", is_staff=True))
    action = {"action": "mark_checked", "_selected_action": first.pk, "note": EVIL}
    assert "Mark as checked" not in viewer.get(url(ToolExecution, first.pk)).text
    post(viewer, url(ToolExecution), **action)
    assert fresh(first).checked_at is None

    assert "Mark as checked" in checker.get(url(ToolExecution, first.pk)).text
    post(checker, url(ToolExecution), **action)
    page = checker.get(url(ToolExecution, first.pk)).text
    assert "&lt;script&gt;alert(1)" in page
    assert "Mark as checked" not in page
    assert list(checker.get(url(ToolExecution), {"check": "unchecked"}).context["cl"].result_list) == [second]

    page = post(checker, url(ToolExecution), action="mark_checked", _selected_action=[first.pk, second.pk]).text
    assert "already been checked" in page
    assert "Marked 1 call as checked." in page
    assert agentkit.health()["ok"]


def test_the_action_follows_the_permission_in_each_calls_tenant(model, configure):
    calls = [interrupted_call(model, tenant=tenant) for tenant in ("acme", "other")]
    configure(PERMISSION_CHECKER="tests.project.hooks.has_permission_in_tenant")
    checker = person("checker", "view_toolexecution", is_staff=True)
    checker.groups.create(name="acme:agentkit.check_toolexecution")
    page = post(client_of(checker), url(ToolExecution), action="mark_checked", _selected_action=[c.pk for c in calls])
    assert "needs the permission" in page.text
    assert [fresh(each).checked_by for each in calls] == [checker, None]


def test_turns_that_fail_in_tenant_settings_are_a_problem_until_they_are_retried(root, tenants):
    tenants["north"] = lambda: 1 / 0
    tenants["south"] = {"PROVIDERS": {"fake": {"API_KEY": ""}}}  # which shows among the provider's failures
    turn, _ = (agentkit.run("bot", "hi", tenant=tenant) for tenant in ("north", "south"))
    assert [each["code"] for each in agentkit.health()["problems"]] == ["tenant_settings_failing"]
    ((link, count),) = re.findall(r'<a href="([^"]+without_settings)">(\d+)</a>', root.get(HEALTH).text)
    assert count == "1"
    assert list(root.get(link).context["cl"].result_list) == [turn]
    agentkit.retry(turn)
    assert agentkit.health()["ok"]
