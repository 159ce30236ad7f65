import re
from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.core.cache import cache
from django.core.files.base import ContentFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

import agentkit
from agentkit import Approval, tool
from agentkit.models import AgentGroup, Conversation, Message, ModelCall, ToolExecution, Turn
from tests.conftest import client_of, person
from tests.support.helpers import at_commit, drain, fresh, recover
from tests.support.provider import Raw, Reply, call

MODELS = [Conversation, Turn, Message, ToolExecution, ModelCall]
EVIL = "<script>alert(1)</script>"


@pytest.fixture
def root():
    return client_of(person("root", is_staff=True, is_superuser=True))


def url(model, pk=None):
    return f"/admin/agentkit/{model._meta.model_name}/" + (f"{pk}/change/" if pk else "")


def post(client, path, **data):
    return client.post(path, data, format="multipart", follow=True)


@pytest.fixture
def story(agent, model, owner):
    def echo(text: str):
        return text

    def story():
        model.will(Reply([EVIL], [call("echo", text=EVIL), call(EVIL)], reasoning=EVIL), EVIL)
        bot = agent(tool(echo), instructions=f"Orders: {EVIL}")
        files = [ContentFile(b"text", "<img src=x>")]
        return agentkit.run(bot, EVIL, owner=owner, title=EVIL, tenant=EVIL, metadata={EVIL: EVIL}, files=files)

    return story


def test_every_page_opens_keeps_text_as_text_and_needs_nothing_inline(root, story):
    story()
    pages = [url(model) for model in MODELS] + ["/admin/agentkit/usagepage/", "/admin/agentkit/approvalspage/"]
    pages += [url(model, row.pk) for model in MODELS for row in model.objects.all()]
    for page in pages:
        response = root.get(page)
        assert response.status_code == 200
        assert not re.search(r"<script>|<img src=x|<style| style=\"| on\w+=\"|(src|href)=\"(http|//)", response.text), (
            page
        )


def test_a_list_takes_the_same_queries_however_many_rows(root, story):
    def counts():
        for page in [*map(url, MODELS), "/admin/agentkit/usagepage/"]:
            with CaptureQueriesContext(connection) as queries:
                root.get(page)
            yield len(queries)

    story()
    before = list(counts())
    story(), story()
    assert list(counts()) == before


@pytest.mark.parametrize("model_class", MODELS)
def test_rows_are_found_by_id_and_agent_and_cannot_be_changed(root, story, model_class):
    story(), story()
    row = model_class.objects.first()
    assert list(root.get(url(model_class), {"q": f" {row.pk} "}).context["cl"].result_list) == [row]
    assert root.get(url(model_class), {"agent": "worker"}).context["cl"].result_count == 0
    assert root.get(url(model_class), {"agent": "bot"}).context["cl"].result_count == model_class.objects.count()
    for path in ("add/", f"{row.pk}/change/", f"{row.pk}/delete/"):
        assert post(root, url(model_class) + path, post="yes").status_code == 403


@pytest.mark.parametrize("start", ["22", "23", "24", "25", "26", "40"])
def test_an_id_that_looks_like_an_escape_still_opens(root, start):
    conversation = Conversation.objects.create(id=f"conv_{start}" + "0" * 22, agent_name="bot")
    group = AgentGroup.objects.create(id=f"grp_{start}" + "0" * 22, manager_type="swarm", agent_names=["bot"])
    assert [root.get(url(type(row), row.pk)).status_code for row in (conversation, group)] == [200, 200]


def test_a_user_with_conversations_can_still_be_deleted(root, story, owner):
    story()
    post(root, f"/admin/desk/person/{owner.pk}/delete/", post="yes")
    assert not Conversation.objects.exists()


def test_a_turn_that_no_worker_claimed_says_so_and_why(root, chat):
    active, behind = agentkit.send(chat, "one"), agentkit.send(chat, "two")
    assert "never claimed by a worker" in root.get(url(Turn)).text
    assert "none reads the queue “celery”" in root.get(url(Turn, active.pk)).text
    assert "queued behind an earlier one" in root.get(url(Turn, behind.pk)).text
    drain()
    assert "ever claimed" not in root.get(url(Turn, active.pk)).text


def test_the_timeline_shows_calls_tools_waits_and_recoveries(root, model, owner, staff):
    model.will(call("refund"))
    turn = agentkit.send(agentkit.start("worker", owner=owner), "hi")
    with at_commit(2, "crash-after"):
        drain()
    recover()
    agentkit.approve(turn.tool_executions.get(), by=staff)
    drain()
    labels = [bar.label for bar in root.get(url(Turn, turn.pk)).context["bars"] if bar.label != "waiting for a worker"]
    assert sorted(labels[1:]) == ["fake:m"] * 3 + ["recovered from a lost worker", "refund", "waiting for approval"]


def test_a_model_call_shows_the_prompt_that_it_was_given_to_those_who_may_read(root, chat, agent):
    agent(instructions="Old orders")
    first = agentkit.run(chat, "first question").model_calls.get()
    agent(instructions="New orders")
    agentkit.run(chat, "second question")
    page = root.get(url(ModelCall, first.pk)).text
    assert [words in page for words in ("Old orders", "first question", "New orders", "Done.")] == [
        True,
        True,
        False,
        False,
    ]
    books = client_of(person("books", "view_modelcall", is_staff=True))
    assert "first question" not in books.get(url(ModelCall, first.pk)).text


def test_cancel_and_retry_need_their_permissions_and_are_logged(chat):
    turn = agentkit.send(chat, "hi")
    post(client_of(person("viewer", "view_turn", is_staff=True)), url(Turn), action="cancel", _selected_action=turn.pk)
    assert fresh(turn).status == "pending"
    operator = client_of(person("operator", "view_turn", "cancel_turn", "retry_turn", is_staff=True))
    pages = [
        post(operator, url(Turn), action=verb, _selected_action=turn.pk).text for verb in ("cancel", "cancel", "retry")
    ]
    assert "already cancelled" in pages[1]
    assert [(e.object_id, e.change_message) for e in LogEntry.objects.order_by("pk")] == [
        (turn.pk, "Cancelled."),
        (turn.pk, "Retried."),
    ]


def test_the_inbox_shows_arguments_only_to_who_may_decide_and_decides_once(agent, model, chat, staff):
    def refund(note: str): ...

    agent(tool(refund, approval=Approval(permission="desk.approve")))
    model.will(call("refund", note=EVIL))
    execution, inbox = agentkit.run(chat, "hi").tool_executions.get(), "/admin/agentkit/approvalspage/"
    bystander = client_of(person("bystander", is_staff=True))
    assert "Nothing is waiting" in post(bystander, inbox, execution=execution.pk, decision="approve").text
    assert "&lt;script&gt;alert(1)" in client_of(staff).get(inbox).text

    post(client_of(staff), inbox, execution=execution.pk, decision="deny", reason="No")
    assert "not awaiting" in post(client_of(staff), inbox, execution=execution.pk, decision="approve").text
    assert (fresh(execution).status, fresh(execution).decision_reason, LogEntry.objects.count()) == ("denied", "No", 1)


def test_the_usage_page_sums_by_day_agent_and_model(root, model, configure, staff):
    configure(PRICES={"fake:m": {"input": "100", "output": "0"}})
    model.will(Raw(401))
    agentkit.run("bot", "hi"), agentkit.run("bot", "hi")
    for _, (row,) in root.get("/admin/agentkit/usagepage/").context["charts"]:
        assert (float(row["spent"]), row["turns"], row["failures"], row["latency"] > 0) == (0.001, 2, 1, True)
    assert client_of(staff).get("/admin/agentkit/usagepage/").status_code == 403


def test_the_usage_page_adds_up_a_busy_past_day_once_and_other_days_afresh(root):
    def add(count, days_ago):
        at = timezone.now() - timedelta(days=days_ago)
        fields = {"provider": "p", "model": "m", "status": "completed", "cost": 1, "latency_ms": 5, "created_at": at}
        ModelCall.objects.bulk_create(ModelCall(**fields) for _ in range(count))

    def spent():
        (_, by_day), _, (_, by_model) = root.get("/admin/agentkit/usagepage/").context["charts"]
        return [row["spent"] for row in by_day], [(row["key"], row["spent"], row["latency"]) for row in by_model]

    add(500, 0), add(500, 3), add(1, 5), add(500, 40)
    assert spent() == spent() == ([500, 500, 1], [("p:m", 1001, 5)])
    add(1, 0), add(1, 3), add(1, 5)
    assert spent()[0] == [501, 500, 2]
    cache.clear()
    assert spent()[0] == [501, 501, 2]
