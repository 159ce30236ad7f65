"""Tabs, earlier conversations and earlier turns."""

import pytest

import agentkit
from agentkit.models import Conversation
from agentkit.testing import ScriptedModel
from tests.conftest import person
from tests.project.desk.models import Ticket
from tests.support.provider import Reply

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]  # a site and a browser may start within a test

DISTANCE_FROM_END = "(log) => log.scrollHeight - log.scrollTop - log.clientHeight"


def test_two_tabs_show_one_conversation_whichever_is_written_in(tab, open_tab):
    other = open_tab()
    tab.say("From here")
    other.shows("From here", "Done.")
    other.say("From there")

    for each in (tab, other):
        each.shows("From here", "Done.", "From there", "Done.")
    assert Conversation.objects.count() == 1


def test_a_new_chat_in_one_tab_is_followed_by_another_unless_that_is_being_written_in(tab, open_tab):
    tab.say("Old")
    tab.shows("Old", "Done.")
    idle = open_tab()
    writing = open_tab()
    writing.composer.fill("About the old one")

    tab.press("New chat")
    tab.say("New")

    idle.shows("New", "Done.")
    writing.composer.press("Enter")
    writing.shows("Old", "Done.", "About the old one", "Done.")
    writing.reload().shows("Old", "Done.", "About the old one", "Done.")
    idle.page.go_back()
    idle.shows("Old", "Done.", "About the old one", "Done.")


def test_a_reload_finds_a_first_conversation_that_was_begun_on_another_device(tab, owner):
    tab.sees("How can I help?")
    agentkit.add_message(agentkit.start("worker", owner=owner), "From my phone")
    tab.reload().shows("From my phone")


def test_the_element_can_be_taken_off_the_page_and_put_back(tab):
    tab.say("Hello")
    tab.shows("Hello", "Done.")
    chat = tab.page.locator("agentkit-chat").element_handle()

    chat.evaluate("(chat) => chat.remove()")
    tab.until(lambda: tab.page.evaluate("async () => (await navigator.locks.query()).held"), [])
    chat.evaluate("(chat) => document.body.append(chat)")

    tab.say("Again")
    tab.shows("Hello", "Done.", "Again", "Done.")


def test_back_and_forward_move_between_chats_and_an_unused_new_chat_is_never_stored(tab):
    tab.say("Old")
    tab.shows("Old", "Done.")
    tab.press("New chat")
    tab.sees("How can I help?")
    tab.reload().sees("How can I help?")
    assert Conversation.objects.count() == 1
    tab.say("New")
    tab.shows("New", "Done.")

    tab.page.go_back()
    tab.shows("Old", "Done.")
    tab.page.go_forward()
    tab.shows("New", "Done.")


def test_a_message_stays_with_its_chat_when_the_user_moves_on_before_it_has_gone(tab):
    tab.say("Old")
    tab.shows("Old", "Done.")
    held = []
    tab.page.route("**/turns/", lambda route: held.append(route), times=1)
    tab.say("Late")
    tab.until(lambda: len(held), 1)
    tab.press("New chat")
    held[0].continue_()
    tab.say("New")

    tab.shows("New", "Done.")
    tab.page.go_back()
    tab.shows("Old", "Done.", "Late", "Done.")


def test_every_earlier_chat_can_be_reached(open_tab, owner):
    agentkit.add_message(agentkit.start("worker", owner=owner, title="The oldest"), "Long ago")
    for number in range(55):
        agentkit.start("worker", owner=owner, title=f"Chat {number}")
    agentkit.start("worker", owner=person("stranger"), title="Somebody else's")
    tab = open_tab()

    tab.press("Earlier chats")
    tab.press("Show more")
    tab.until(lambda: tab.texts("#chat-list bdi"), [*(f"Chat {n}" for n in reversed(range(55))), "The oldest"])
    tab.page.get_by_role("button", name="The oldest").click()

    tab.shows("Long ago")


def test_a_201st_turn_is_shown_and_so_is_every_earlier_one(chat, open_tab):
    with ScriptedModel(then="Done."):
        for number in range(1, 201):
            agentkit.run(chat, f"Question {number}")
    tab = open_tab()
    tab.say("Question 201")
    tab.until(lambda: tab.texts(".bubble")[-2:], ["Question 201", "Done."])

    earlier = tab.button("Show earlier messages")
    while earlier.is_visible():
        top = tab.log.get_by_text(tab.texts(".bubble")[0], exact=True)
        earlier.scroll_into_view_if_needed()
        place = top.bounding_box()["y"]
        count = len(tab.texts(".bubble"))
        earlier.click()
        tab.until(lambda count=count: len(tab.texts(".bubble")) > count)
        assert top.bounding_box()["y"] == pytest.approx(place, abs=10)

    tab.shows(*(text for number in range(1, 202) for text in (f"Question {number}", "Done.")))
    assert tab.texts("#announcements p") == ["AI assistant: Done."]


def test_a_reload_in_mid_answer_carries_on_without_doubling_text(tab, model, gate):
    model.will(Reply(["It is on ", "its way."], before={1: gate}))
    tab.say("Where is it?")
    tab.sees("It is on")

    tab.reload().sees("It is on")
    gate.set()

    tab.shows("Where is it?", "It is on its way.")


@pytest.mark.parametrize("scrolls_up", [False, True])
def test_a_growing_answer_stays_in_view_unless_the_reader_has_scrolled_up(tab, model, gate, scrolls_up):
    model.will(Reply(["First\n" * 60, "and more\n" * 60 + "The end."], before={1: gate}))
    tab.say("Go on")
    tab.sees("First")
    if scrolls_up:
        tab.log.evaluate("(log) => log.scrollTo(0, 0)")
    gate.set()
    tab.sees("The end.")
    tab.button("Stop").wait_for(state="hidden")

    if scrolls_up:
        assert tab.log.evaluate("(log) => log.scrollTop") == 0
        tab.press("Go to the latest message")
    tab.until(lambda: tab.log.evaluate(DISTANCE_FROM_END) < 2)


def test_a_chat_about_a_subject_has_conversations_of_its_own(open_tab, profile, agent, owner):
    agent(name="tickets")
    first, second = (Ticket.objects.create(owner=owner) for _ in range(2))
    tab = open_tab(path=f"/tickets/{first.pk}/")
    tab.say("About the first")
    tab.shows("About the first", "Done.")

    assert Conversation.objects.get().subject == first
    open_tab(path=f"/tickets/{second.pk}/").sees("How can I help?")
    open_tab(path=f"/tickets/{first.pk}/").shows("About the first", "Done.")
