"""Taking over, as the customer sees it."""

import pytest

import agentkit
from agentkit.models import Conversation
from tests.support.provider import Reply, call

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]  # a site and a browser may start within a test


def speaker_is(tab, text):
    tab.until(lambda: tab.texts("#speaker"), [text])


def test_the_customer_sees_who_is_speaking_from_the_request_to_the_handing_back(tab, model, colleague):
    model.will(call("ask_for_a_person", reason="They are upset."), "I have asked.")
    tab.say("A person, please")
    tab.shows("A person, please", "I have asked.")
    speaker_is(tab, "Waiting for a person")
    conversation = Conversation.objects.top_level().get()

    agentkit.reply(conversation, "I'm here.", by=colleague)
    speaker_is(tab, "You are talking to colleague")
    tab.say("At last")
    tab.shows("A person, please", "I have asked.", "I'm here.", "At last")
    agentkit.hand_back(conversation, by=colleague, note="Be gentle.")
    speaker_is(tab, "AI assistant")
    tab.say("Thanks")

    for _ in ("live", "after a reload"):
        tab.shows("A person, please", "I have asked.", "I'm here.", "At last", "Thanks", "Done.")
        assert tab.texts(".byline bdi") == ["You", "AI assistant", "colleague", "You", "You", "AI assistant"]
        assert tab.texts(".badge") == ["Team member"]
        assert tab.texts(".hands, .step") == [
            "A person has been asked to join.",
            "colleague has joined the chat.",
            "colleague has handed the chat back to the assistant.",
        ]
        assert tab.page.get_by_text("upset").or_(tab.page.get_by_text("gentle")).count() == 0
        tab.reload()


def test_taking_over_in_mid_answer_drops_the_answer_and_keeps_what_was_queued(tab, model, gate, colleague):
    model.will(Reply(["You get nothing", " at all."], before={1: gate}))
    tab.say("Refund it")
    tab.sees("You get nothing")
    tab.say("Please")
    tab.sees("Waiting its turn")

    agentkit.reply(Conversation.objects.top_level().get(), "Let me look.", by=colleague)
    gate.set()

    tab.shows("Refund it", "Please", "Let me look.")
    assert tab.texts(".ending, .delivery") == []


def test_the_customer_can_stop_waiting_for_a_person(tab, model):
    model.will(call("ask_for_a_person", reason="Asked."), "I have asked.", "I'm back.")
    tab.say("A person, please")
    tab.shows("A person, please", "I have asked.")

    tab.press("Stop waiting")

    tab.shows("A person, please", "I have asked.", "I'm back.")
    tab.sees("you are with the assistant again")
    speaker_is(tab, "AI assistant")
