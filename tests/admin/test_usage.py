import re
from datetime import timedelta
from html import unescape

from django.core.cache import cache
from django.utils import timezone

import agentkit
from agentkit import groups
from agentkit.models import ModelCall, Turn
from tests.admin.pages import EVIL, table_in, url
from tests.conftest import client_of, person
from tests.support.provider import Raw

USAGE = "/admin/agentkit/usagepage/"


def test_a_groups_failure_counts_once_and_each_figure_links_to_its_rows(root, agent, model, configure, staff):
    configure(PRICES={"fake:m": {"input": "100", "output": "0"}})
    agent(name="broken", model="fake:down")
    agentkit.run("bot", "Hi")
    model.will(Raw(401))
    agentkit.run(agentkit.start(groups.create(["broken"])), "Hi")

    response = root.get(USAGE)
    day, *others = (row[:4] for row in table_in(response))
    assert day[1:] == ["$0.0010", "2", "1"]
    assert others == [
        ["Total", "$0.0010", "2", "1"],
        ["bot", "$0.0010", "1", "0"],
        ["broken", "-", "-", "-"],
        ["Group: broken", "-", "1", "1"],
        ["Total", "$0.0010", "2", "1"],
        ["fake:down", "-", "1", "1"],
        ["fake:m", "$0.0010", "1", "0"],
        ["Total", "$0.0010", "2", "1"],
    ]
    assert [row[4] for row in table_in(response)[3:5]] == ["no answer", "-"]
    counts = dict(re.findall(r'<a href="([^"]+)">(\d+)</a>', response.text))
    assert len(counts) > 8
    for link, count in counts.items():
        assert root.get(unescape(link)).context["cl"].result_count == int(count), link

    assert "/turn/" not in client_of(person("books", "view_modelcall", is_staff=True)).get(USAGE).text
    assert client_of(staff).get(USAGE).status_code == 403


def test_a_cost_that_is_tiny_or_unknown_is_not_shown_as_nothing(root):
    for name, cost in [("a", "0.00001"), ("b", None), ("c", 0)]:
        ModelCall.objects.create(provider="p", model=name, status="completed", cost=cost, latency_ms=1500)
    assert [[row[0], row[1], row[4]] for row in table_in(root.get(USAGE))[-6:]] == [
        ["No agent", "<$0.0001+?", "1,500 ms"],
        ["Total", "<$0.0001+?", "1,500 ms"],
        ["p:a", "<$0.0001", "1,500 ms"],
        ["p:b", "unknown", "1,500 ms"],
        ["p:c", "$0.00", "1,500 ms"],
        ["Total", "<$0.0001+?", "1,500 ms"],
    ]


def test_a_busy_past_day_is_added_up_once_and_other_days_afresh(root):
    def add(count, days_ago):
        at = timezone.now() - timedelta(days=days_ago)
        fields = {"provider": "p", "model": "m", "status": "completed", "cost": 1, "latency_ms": 5, "created_at": at}
        ModelCall.objects.bulk_create(ModelCall(**fields) for _ in range(count))

    def spent():
        return [row[1] for row in table_in(root.get(USAGE))[:4]]

    add(500, 0)
    add(500, 3)
    add(1, 5)
    add(500, 40)
    assert spent() == spent() == ["$500.00", "$500.00", "$1.00", "$1,001.00"]
    add(1, 0)
    add(1, 3)
    add(1, 5)
    assert spent()[:3] == ["$501.00", "$500.00", "$2.00"]
    cache.clear()
    assert spent()[:3] == ["$501.00", "$501.00", "$2.00"]


def test_usage_by_tenant_is_bounded_and_a_tenants_figures_link_to_its_rows(root, configure):
    configure(PRICES={"fake:m": {"input": "100000", "output": "0"}})
    agentkit.run("bot", "Hi")
    for page in (USAGE, url(Turn), url(ModelCall)):
        assert "tenant" not in re.findall(r'name="(\w+)"', root.get(page).text)
    assert "By tenant" not in root.get(USAGE).text

    odd = f"{EVIL}, &x=1"
    for tenant in (odd, odd, odd.upper()):
        agentkit.run("bot", "Hi", tenant=tenant)
    ModelCall.objects.bulk_create(ModelCall(tenant=f"t{n}", status="completed", cost="0.5") for n in range(30))
    response = root.get(USAGE)
    rows = [row[:3] for row in table_in(response)]
    assert rows[1] == ["Total", "$19.00", "4"]
    assert rows[2] == [odd, "$2.00", "2"]
    assert rows[22:25] == [["12 other tenants", "$6.00", "12"], ["No tenant", "$1.00", "1"], ["Total", "$19.00", "34"]]
    assert EVIL not in response.text

    alone = re.findall(r'<th scope="row"><a href="([^"]+)"', response.text)
    for link, total in [(alone[0], ["Total", "$2.00", "2"]), (alone[-1], ["Total", "$1.00", "1"])]:
        response = root.get(USAGE + unescape(link))
        assert table_in(response)[1][:3] == total
        for address, count in re.findall(r'<a href="([^"]+)">(\d+)</a>', response.text)[-3:]:
            assert root.get(unescape(address)).context["cl"].result_count == int(count), address


def test_a_download_with_a_bad_range_says_why(root, staff):
    query = {"csv": "yes", "since": "2026-02-01", "until": "2026-01-01", "group_by": "day"}
    assert "The last day is before the first." in root.get(USAGE, query).text
    assert client_of(staff).get(USAGE, query | {"until": "2026-03-01"}).status_code == 403
