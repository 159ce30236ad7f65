import re

import pytest
from django.contrib.admin.models import LogEntry
from django.core.files.base import ContentFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

import agentkit
from agentkit import Approval, tool
from agentkit.admin import conversations
from agentkit.models import AgentGroup, Conversation, Message, ModelCall, ToolExecution, Turn
from tests.admin.pages import EVIL, post, table_in, url
from tests.conftest import client_of, person
from tests.support.helpers import at_commit, drain, fresh, recover
from tests.support.provider import Reply, call

MODELS = [Conversation, Turn, Message, ToolExecution, ModelCall]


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
        searches = [f"{url(model)}?q=owner+script" for model in (Conversation, Turn, Message)]
        for page in [*map(url, MODELS), *searches, "/admin/agentkit/usagepage/"]:
            with CaptureQueriesContext(connection) as queries:
                root.get(page)
            yield len(queries)

    story()
    before = list(counts())
    story()
    story()
    assert list(counts()) == before


@pytest.mark.parametrize("model_class", MODELS)
def test_rows_are_found_by_id_and_agent_and_cannot_be_changed(root, story, model_class):
    story()
    story()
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
    active = agentkit.send(chat, "one")
    behind = agentkit.send(chat, "two")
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
    execution = agentkit.run(chat, "hi").tool_executions.get()
    inbox = "/admin/agentkit/approvalspage/"
    bystander = client_of(person("bystander", is_staff=True))
    assert "Nothing is waiting" in post(bystander, inbox, execution=execution.pk, decision="approve").text
    assert "&lt;script&gt;alert(1)" in client_of(staff).get(inbox).text

    post(client_of(staff), inbox, execution=execution.pk, decision="deny", reason="No")
    assert "not awaiting" in post(client_of(staff), inbox, execution=execution.pk, decision="approve").text
    assert fresh(execution).status == "denied"
    assert fresh(execution).decision_reason == "No"
    assert LogEntry.objects.count() == 1


def test_lists_lead_with_who_and_what_was_said_and_show_no_id(root, model, chat):
    model.will("It is on its way.")
    agentkit.run(chat, "Where is my kettle?")
    assert table_in(root.get(url(Conversation)))[0][:3] == ["owner", "Where is my kettle? bot", "completed"]
    assert table_in(root.get(url(Turn)))[0][1:4] == ["owner", "Where is my kettle? bot: It is on its way.", "completed"]
    for model_class in (Conversation, Turn, Message, ModelCall):
        assert not re.search("[0-9a-f]{24}", str(table_in(root.get(url(model_class)))))


def test_staff_are_shown_no_link_that_they_would_be_refused(story, owner):
    story()
    AgentGroup.objects.create(manager_type="swarm", agent_names=["bot"], created_by=owner, updated_by=owner)
    for model in [*MODELS, AgentGroup]:
        name = model._meta.model_name
        viewer = client_of(person(name, f"view_{name}", f"change_{name}", is_staff=True))
        pages = viewer.get(url(model)).text + viewer.get(url(model, model.objects.last().pk)).text
        linked = set(re.findall(r'href="/admin/(\w+/\w+)/[^"]', pages))
        assert linked == {f"agentkit/{name}"}
        assert f"/person/{owner.pk}" not in pages
        assert "owner" in pages


def test_an_owner_is_a_link_for_staff_who_may_view_users(root, chat, owner):
    assert f"/admin/desk/person/{owner.pk}/change/" in root.get(url(Conversation, chat.pk)).text


def test_staff_are_told_before_a_retry_what_it_will_not_bring_back(root, model, owner):
    model.will(call("refund"))
    turn = agentkit.run("worker", "A refund, please", owner=owner)
    assert "A retry does not bring them back" in root.get(url(Turn, turn.pk)).text
    post(root, url(Turn), action="cancel", _selected_action=turn.pk)

    warning = post(root, url(Turn), action="retry", _selected_action=turn.pk)
    ((call_shown, fate),) = table_in(warning)
    assert call_shown == "refund cancelled owner"
    assert "its request for approval does not come back" in fate
    assert fresh(turn).status == "cancelled"

    form = dict(re.findall(r'<input type="hidden" name="(\w+)" value="(\w+)"', warning.text))
    assert "Retried 1 turn." in post(root, url(Turn), action="retry", **form).text
    assert fresh(turn).status == "pending"


def test_a_conversation_shows_who_replied_and_each_change_of_hands(root, chat):
    helper = person("helper", "take_over_conversation", first_name="Sam", is_staff=True)
    agentkit.reply(chat, EVIL, by=helper)
    assert table_in(root.get(url(Conversation), {"kind": "people"}))[0][2] == "held helper"
    agentkit.hand_back(chat, by=helper, note="Refund agreed.")

    page = root.get(url(Conversation, chat.pk)).text
    assert EVIL not in page
    shown = r"Sam \(helper\) took over.*Sam \(helper\)</a>\s+· staff.*alert.*Sam \(helper\) handed back.*Refund agreed"
    assert re.search(shown, page, re.DOTALL)
    take_over = reverse("admin:agentkit_inboxpage_conversation", args=[chat.pk])
    assert take_over in page
    viewer = client_of(person("viewer", "view_conversation", is_staff=True))
    assert take_over not in viewer.get(url(Conversation, chat.pk)).text
    helper.delete()
    assert "A former member of staff took over." in root.get(url(Conversation, chat.pk)).text


def test_a_long_conversation_is_read_a_page_at_a_time(root, chat, monkeypatch):
    monkeypatch.setattr(conversations, "SHOWN", 2)
    for _ in range(2):
        agentkit.run(chat, "Hi")

    def read(until):
        response = root.get(url(Conversation, chat.pk), {"until": until})
        sequences = [entry["message"].sequence for entry in response.context["chat"]]
        return sequences, re.findall(r'href="\?until=(\d+)"', response.text)

    assert read("") == read("²") == read("99") == ([3, 4], ["2"])
    assert read("2") == ([1, 2], ["4"])
