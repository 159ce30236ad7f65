"""The inbox and the verbs for staff, over HTTP."""

import pytest
from django.contrib.auth.models import Group, Permission
from django.core.files.base import ContentFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

import agentkit
from agentkit import Wait, tool
from agentkit.toolkits import HandOff
from tests.conftest import client_of
from tests.support.helpers import drain, fresh
from tests.support.provider import call


@pytest.fixture
def desk(clerk):
    return client_of(clerk)


@pytest.fixture
def waiting(agent, model, owner):
    agent(toolkits=[HandOff()])

    def waiting(tenant=""):
        model.will(call("ask_for_a_person", reason="A refund."))
        return agentkit.run("bot", "A person, please.", owner=owner, tenant=tenant).conversation

    return waiting


def inbox_of(client, **query):
    return [entry["id"] for entry in client.get("/api/inbox/", query).json()["results"]]


def test_staff_find_a_request_answer_it_and_hand_back(waiting, desk, api, owner):
    chat = waiting()
    (entry,) = desk.get("/api/inbox/").json()["results"]
    assert (entry["id"], entry["reason"], entry["owner"]) == (chat.pk, "A refund.", str(owner.pk))
    assert entry["waits_for_person"]

    url = f"/api/conversations/{chat.pk}/"
    assert desk.post(f"{url}take-over/").json()["held_by"] == "clerk"
    replies = [desk.post(f"{url}reply/", {"text": "Here."}, headers={"Idempotency-Key": "a"}) for _ in range(2)]
    assert [reply.status_code for reply in replies] == [201, 201]
    assert replies[0].json() == replies[1].json()
    assert api.get(url).json()["held_by"] == "clerk"

    assert desk.post(f"{url}hand-back/", {"seen": 0}).json()["code"] == "unread"
    assert desk.post(f"{url}hand-back/", {"note": "Be brief."}).json()["held_by"] is None
    assert inbox_of(desk) == []
    shown = api.get(f"{url}messages/")
    assert [(each["author"], each["text"]) for each in shown.json()["results"][-1:]] == [("clerk", "Here.")]
    assert "Be brief." not in shown.text
    assert "A refund." not in shown.text


def test_the_inbox_has_those_that_wait_and_ones_own_longest_first(waiting, desk, api, clerk, colleague, chat):
    first, mine, theirs, last = (waiting() for _ in range(4))
    agentkit.take_over(mine, by=clerk)
    agentkit.take_over(theirs, by=colleague)

    assert inbox_of(desk) == [first.pk, mine.pk, last.pk]
    assert inbox_of(desk, colleagues="true") == [first.pk, mine.pk, theirs.pk, last.pk]
    assert inbox_of(api, colleagues="true") == []


def test_a_longer_inbox_takes_no_more_queries(waiting, desk, owner, clerk):
    def queries():
        waiting()
        agentkit.take_over(waiting(), by=clerk)
        with CaptureQueriesContext(connection) as captured:
            inbox_of(desk)
        return len(captured)

    assert queries() == queries()


def test_staff_reach_only_the_tenants_in_which_they_have_the_permission(waiting, clerk, configure):
    configure(TENANT_RESOLVER="tests.project.hooks.tenant_from_header")
    configure(PERMISSION_CHECKER="tests.project.hooks.has_permission_in_tenant")
    clerk.groups.add(Group.objects.create(name="acme:agentkit.take_over_conversation"))
    ours, theirs = waiting(tenant="acme"), waiting(tenant="other")
    at_acme, at_other = (client_of(clerk, **{"X-Tenant": tenant}) for tenant in ("acme", "other"))

    assert inbox_of(at_acme) == [ours.pk]
    assert inbox_of(at_other) == []
    for client in (at_acme, at_other):
        assert client.get(f"/api/conversations/{theirs.pk}/messages/").status_code == 404
        assert client.post(f"/api/conversations/{theirs.pk}/take-over/").status_code == 404


def test_an_owner_can_not_reply_as_staff(chat, api):
    for verb in ("take-over", "reply", "hand-back"):
        assert api.post(f"/api/conversations/{chat.pk}/{verb}/", {"text": "Agreed."}).status_code == 403
    assert not chat.messages.exists()


def test_the_second_to_come_is_told_who_holds_it_and_may_force_it(chat, desk, colleague):
    agentkit.take_over(chat, by=colleague)
    url = f"/api/conversations/{chat.pk}/take-over/"

    refusal = desk.post(url)
    assert refusal.status_code == 409
    assert refusal.json() == {"code": "held", "detail": "This conversation is held by colleague."}
    assert desk.post(url, {"force": True}).json()["held_by"] == "clerk"


def test_staff_read_a_conversation_but_can_not_act_as_its_owner(chat, desk):
    turn = agentkit.run(chat, "Look.", files=[ContentFile(b"text", name="a.txt")])
    url = f"/api/conversations/{chat.pk}/"

    for path in ("", "messages/", "turns/", "events/?follow=false", "background-calls/"):
        assert desk.get(url + path).status_code == 200, path
    assert desk.get(f"/api/attachments/{turn.attachments.get().pk}/").getvalue() == b"text"
    assert desk.post(f"{url}turns/", {"input": "Refund me."}).status_code == 404
    assert desk.patch(url, {"title": "Mine"}).status_code == 404
    assert desk.delete(url).status_code == 404
    assert desk.get("/api/conversations/").json()["results"] == []


def test_staff_see_and_cancel_a_background_call_but_can_not_answer_for_the_owner(agent, model, chat, desk, clerk):
    agent(tool(lambda: Wait(3600, by="owner"), name="ship", background=True))
    model.will(call("ship"))
    execution = agentkit.run(chat, "Ship it.").tool_executions.get()
    drain()
    agentkit.take_over(chat, by=clerk)

    (listed,) = desk.get(f"/api/conversations/{chat.pk}/background-calls/").json()["results"]
    url = f"/api/tool-executions/{listed['id']}/"
    assert desk.post(f"{url}resolve/", {"result": "Yes."}).status_code == 403
    assert desk.post(f"{url}cancel/").status_code == 200
    assert fresh(execution).status == "cancelled"


def test_staff_see_a_private_calls_arguments_only_if_they_may_view_executions(agent, model, chat, desk, clerk):
    @tool(background=True, private=True)
    def ship(code: str):
        return Wait(3600)

    agent(ship)
    model.will(call("ship", code="SECRET"))
    execution = agentkit.run(chat, "Ship it.").tool_executions.get()
    drain()
    paths = (f"/api/conversations/{chat.pk}/background-calls/", f"/api/tool-executions/{execution.pk}/")

    def shown():
        return [(each.status_code, b"SECRET" in each.content) for each in map(desk.get, paths)]

    assert shown() == [(200, False)] * 2
    clerk.user_permissions.add(Permission.objects.get(codename="view_toolexecution"))
    assert shown() == [(200, True)] * 2
