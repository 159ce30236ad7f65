"""The inbox in which staff take over, reply and hand back, as it works with no script."""

import re
import threading
from types import ModuleType

import pytest
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group
from django.core.files.base import ContentFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import path
from django.utils.html import escape

import agentkit
from agentkit import Approval, ToolError, tool
from agentkit.admin import take_over, take_over_list
from agentkit.models import Attachment, Conversation, ToolExecution
from agentkit.models.pages import InboxPage
from agentkit.toolkits import HandOff
from tests.admin.pages import EVIL, post
from tests.admin.take_over import INBOX, page_of, refund, replies, supporter
from tests.conftest import client_of, person
from tests.support.helpers import at_once, drain, eventually, fresh, in_thread
from tests.support.provider import Raw, Reply, call


@pytest.fixture
def sam():
    return supporter("sam")


@pytest.fixture
def desk(sam):
    return client_of(sam)


@pytest.fixture
def ask_for_person(agent, model, owner):
    def ask_for_person(words="I want a person.", reason="Wants a refund.", files=(), **fields):
        bot = agent(toolkits=[HandOff()])
        model.will(call("ask_for_a_person", reason=reason), "I have asked.")
        conversation = agentkit.start(bot, **{"owner": owner, **fields})
        agentkit.send(conversation, words, files=files)
        drain()
        return fresh(conversation)

    return ask_for_person


def test_the_list_says_who_waits_why_and_what_they_said_last(ask_for_person, desk, chat):
    first = ask_for_person()
    second = ask_for_person(reason="Lost a parcel.")
    agentkit.send(first, "Is anyone there?")
    page = desk.get(INBOX).text
    assert "Waiting for a person (2)" in page
    assert re.search(r"owner.*Waiting for 0.minutes.*Wants a refund.*Is anyone there\?.*Lost a parcel", page, re.S)
    assert page_of(second) in page
    assert chat.pk not in page


def test_a_held_conversation_is_listed_as_answered_or_not_and_colleagues_see_who_holds_it(ask_for_person, desk, sam):
    conversation = ask_for_person()
    agentkit.reply(conversation, "Hello.", by=sam)
    assert "Answered" in desk.get(INBOX).text
    agentkit.send(conversation, "", files=[ContentFile(b"text", "receipt.txt")])
    assert re.search(r"by you \(1\).*Unanswered for.*receipt.txt.*by colleagues \(0\)", desk.get(INBOX).text, re.S)
    page = client_of(supporter("kim")).get(INBOX).text
    assert re.search(r"by you \(0\).*by colleagues \(1\).*Unanswered for.*Held by sam", page, re.S)


def test_a_longer_list_takes_no_more_queries_and_counts_what_it_leaves_out(ask_for_person, desk, sam, monkeypatch):
    def add_and_count(name):
        ask_for_person(owner=person(name))
        for holder in (sam, supporter(f"colleague-{name}")):
            agentkit.take_over(ask_for_person(), by=holder)
        with CaptureQueriesContext(connection) as queries:
            desk.get(INBOX)
        return len(queries)

    assert add_and_count("a") == add_and_count("b") == add_and_count("c")
    monkeypatch.setattr(take_over_list, "SHOWN", 2)
    page = desk.get(INBOX).text
    assert "Waiting for a person (3)" in page
    assert "1 more came later." in page


def test_it_needs_staff_with_the_permission(ask_for_person, desk, staff):
    conversation = ask_for_person()
    assert INBOX in desk.get("/admin/").text
    without = client_of(staff)
    assert INBOX not in without.get("/admin/").text
    assert without.get(INBOX).status_code == 403
    assert without.get(page_of(conversation)).status_code == 404
    not_staff = client_of(person("outsider", "take_over_conversation"))
    assert "/login/" in not_staff.get(page_of(conversation)).url


def test_other_tenants_conversations_are_not_listed_counted_opened_or_changed(ask_for_person, configure):
    configure(PERMISSION_CHECKER="tests.project.hooks.has_permission_in_tenant")
    ours = ask_for_person(tenant="north")
    theirs = ask_for_person(tenant="south", files=[ContentFile(b"text", "a.txt")])
    southerner = person("south")
    southerner.groups.add(Group.objects.create(name="south:agentkit.take_over_conversation"))
    agentkit.take_over(ask_for_person(tenant="south"), by=southerner)
    user = person("north", is_staff=True)
    user.groups.add(Group.objects.create(name="north:agentkit.take_over_conversation"))
    desk = client_of(user)

    page = desk.get(INBOX).text
    assert "Waiting for a person (1)" in page
    assert "Held by colleagues (0)" in page
    assert theirs.pk not in page
    assert desk.get(page_of(ours)).status_code == 200
    file = f"files/{Attachment.objects.get().pk}/"
    for address in (page_of(theirs), f"{page_of(theirs)}?shown=", page_of(theirs) + file, page_of(ours) + file):
        assert desk.get(address).status_code == 404
    assert post(desk, page_of(theirs), act="take_over").status_code == 404
    assert post(desk, page_of(ours), act="cancel_call", call=theirs.person_request_id).status_code == 404
    assert fresh(theirs).waits_for_person


def test_it_works_on_a_custom_site_with_no_other_page_or_route(ask_for_person, settings):
    site = admin.AdminSite(name="support")
    site.register(InboxPage, take_over.InboxAdmin)
    settings.ROOT_URLCONF = ModuleType("urls")
    settings.ROOT_URLCONF.urlpatterns = [path("support/", site.urls)]
    conversation = ask_for_person(files=[ContentFile(b"the receipt", "a.txt")])
    desk = client_of(supporter("sam", "view_conversation"))

    (address,) = re.findall(r'class="ak-entry".*href="(.*)"', desk.get("/support/agentkit/inboxpage/").text)
    assert "On my way." in post(desk, address, act="reply", text="On my way.").text
    assert replies(conversation) == ["On my way."]
    (file,) = re.findall(r'href="(.*/files/.*)"', desk.get(f"{address}?shown=").json()["html"])
    assert desk.get(file).getvalue() == b"the receipt"


def test_staff_take_over_any_conversation_reply_and_hand_back_with_a_note(chat, desk, sam, model):
    agentkit.run(chat, "Hi.")
    assert "The agent has this conversation." in desk.get(page_of(chat)).text
    assert "You hold this conversation." in post(desk, page_of(chat), act="take_over").text
    assert "sam (staff)" in post(desk, page_of(chat), act="reply", text="One\r\ntwo", key="k").text
    assert replies(chat) == ["One\ntwo"]
    page = post(desk, page_of(chat), act="hand_back", note="Refund agreed.").text
    assert re.search(r"sam took over.*sam handed back.*Refund agreed\.", page, re.S)
    agentkit.run(chat, "Thanks.")
    assert "Refund agreed." in str(model.prompts[-1])


def test_it_is_not_handed_back_over_a_message_that_the_page_had_not_shown(chat, desk, sam):
    def seen_on(page):
        return re.search(r'name="seen" value="(\d+)"', page)[1]

    agentkit.reply(chat, "Anything else?", by=sam)
    page = desk.get(page_of(chat)).text
    agentkit.send(chat, "Yes, one thing.")
    page = post(desk, page_of(chat), act="hand_back", seen=seen_on(page)).text
    assert "The customer has written again" in page
    assert fresh(chat).held_by == sam
    post(desk, page_of(chat), act="hand_back", seen=seen_on(page))
    assert fresh(chat).held_by is None


def test_a_form_that_is_sent_twice_is_one_reply_unless_it_was_reworded(chat, sam):
    tabs = [client_of(sam), client_of(sam)]
    at_once([lambda tab=tab: post(tab, page_of(chat), act="reply", text="Hello.", key="k") for tab in tabs])
    assert replies(chat) == ["Hello."]
    post(tabs[0], page_of(chat), act="reply", text="Hello there.", key="k")
    post(tabs[0], page_of(chat), act="reply", text="Hello.", key="another")
    assert replies(chat) == ["Hello.", "Hello there.", "Hello."]


def test_the_loser_of_two_who_take_over_at_once_is_told_who_won_and_may_take_it_from_them(chat, sam):
    desks = {user: client_of(user) for user in (sam, supporter("kim"))}
    pages = at_once([lambda desk=desk: post(desk, page_of(chat), act="take_over").text for desk in desks.values()])
    winner = fresh(chat).held_by
    ((loser, page),) = [(user, page) for user, page in zip(desks, pages, strict=True) if user != winner]
    assert f"This conversation is held by {winner}." in page
    assert f"Take it from {winner}" in page
    post(desks[loser], page_of(chat), act="take_from_colleague")
    assert fresh(chat).held_by == loser


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ({"act": "reply", "text": "Far too long."}, "The limit is 10"),
        ({"act": "reply", "text": "<b>Hi</b>"}, "held by kim"),
        ({"act": "hand_back", "note": "Agreed."}, "held by kim"),
        ({"act": "dance", "text": "Hello."}, "did not say what to do"),
    ],
)
def test_what_is_refused_says_why_and_keeps_what_was_typed(chat, desk, configure, typed, problem):
    configure(MAX_INPUT_CHARS=10)
    agentkit.take_over(chat, by=supporter("kim"))
    page = post(desk, page_of(chat), **typed).text
    assert problem in page
    assert f"{escape(typed.get('text') or typed['note'])}</textarea>" in page
    assert replies(chat) == []


def test_an_open_background_call_is_shown_and_can_be_cancelled_once(agent, model, chat, desk, sam):
    agent(tool(refund, effect="atomic", background=True, approval=Approval(permission="desk.approve")))
    model.will(call("refund", amount=40))
    execution = agentkit.run(chat, "Refund me.").tool_executions.get()
    drain()
    agentkit.take_over(chat, by=sam)
    assert re.search(r"Open in the background.*amount: 40.*Cancel refund", desk.get(page_of(chat)).text, re.S)

    assert "Open in the background" not in post(desk, page_of(chat), act="cancel_call", call=execution.pk).text
    assert fresh(execution).status == "cancelled"
    assert "already cancelled" in post(desk, page_of(chat), act="cancel_call", call=execution.pk).text
    assert LogEntry.objects.get().user == sam


def test_it_shows_what_the_agent_and_its_sub_agents_did_and_why_a_turn_failed(agent, model, chat, desk):
    def look_up(order: int):
        raise ToolError("No such order.")

    clerk = agent(tool(refund, effect="atomic"), name="clerk", description="Pays.")
    agent(tool(look_up, effect="read"), sub_agents=[clerk])
    model.will(Reply(["Looking."], [call("look_up", order=7)]), call("clerk", task="Pay."), call("refund", amount=40))
    model.will("Done it.", Raw(401))
    turn = agentkit.send(chat, "Refund me.")
    drain()
    story = r"Refund me.*Looking\..*look_up.*failed.*No such order.*clerk.*refund.*Paid 40.*did not finish"
    page = desk.get(page_of(chat)).text
    assert re.search(story, page, re.S)
    assert escape(fresh(turn).error["message"]) in page
    assert desk.get(page_of(Conversation.objects.get(parent=chat))).status_code == 404


def test_a_private_tools_details_are_only_for_those_who_may_view_tool_executions(agent, model, chat, desk):
    agent(tool(refund, effect="atomic", private=True, background=True))
    model.will(call("refund", amount=987654321))
    agentkit.send(chat, "Refund me.")
    drain()
    page = desk.get(page_of(chat)).text
    assert "details are private" in page
    assert "987654321" not in page
    assert "Paid 987654321" in client_of(supporter("kim", "view_toolexecution")).get(page_of(chat)).text


def test_a_refresh_brings_only_news_such_as_a_queued_message_or_a_tool_that_ended_late(agent, model, chat, desk, sam):
    version = ""
    gate = threading.Event()

    def news():
        nonlocal version
        answer = desk.get(page_of(chat), {"shown": version}).json()
        version = answer["version"]
        return answer.get("html")

    def pay():
        gate.wait(60)
        return "Paid after all."

    agent(tool(pay, effect="external"))
    model.will(call("pay"))
    agentkit.send(chat, "Pay me.")
    working = in_thread(drain)
    eventually(ToolExecution.objects.filter(status="running").exists)
    assert "Taking over stops the agent" in news()
    assert news() is None
    agentkit.send(chat, "Hurry.")
    assert re.search(r"not yet read by the agent.*Hurry\.", news(), re.S)
    agentkit.take_over(chat, by=sam)
    assert "may or may not have taken effect" in news()
    gate.set()
    working.result(60)
    eventually(lambda: "Paid after all." in (news() or ""))


def test_earlier_messages_can_be_reached(chat, desk, monkeypatch):
    monkeypatch.setattr(take_over, "PAGE", 2)
    agentkit.run(chat, "The first.")
    agentkit.run(chat, "The second.")
    page = desk.get(page_of(chat), {"last": "nonsense"}).text
    assert "The second." in page
    assert "The first." not in page
    page = desk.get(page_of(chat) + re.search(r'href="(\?last=\d+)"', page)[1]).text
    assert "The first." in page
    assert "Show earlier messages" not in page


def test_text_stays_text_and_nothing_is_inline(ask_for_person, desk, model):
    model.will(Reply([EVIL], [call(EVIL, **{EVIL: EVIL})]))
    files = [ContentFile(b"text", "<img src=x>")]
    conversation = ask_for_person(EVIL, EVIL, files, owner=person(EVIL), title=EVIL, tenant=EVIL)
    pages = [desk.get(INBOX).text]
    colleague = supporter(f"{EVIL}2")
    agentkit.reply(conversation, EVIL, by=colleague)
    pages.append(post(desk, page_of(conversation), act="reply", text=f"</textarea>{EVIL}", key=f'">{EVIL}').text)
    for page in pages:
        assert escape(EVIL) in page
        assert not re.search(r"<script>|<img src=x|<style| style=\"| on\w+=\"|(src|href)=\"(http|//)", page)
