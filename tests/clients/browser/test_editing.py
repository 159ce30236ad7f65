"""Edit and Regenerate."""

import pytest

import agentkit
from agentkit.models import ToolExecution, Turn
from tests.clients.browser.sending import hold, inputs, lose_reply
from tests.project.desk.agents import TOOLS
from tests.project.desk.models import Effect
from tests.support.provider import Reply, call

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]  # a site and a browser may start within a test

PAGE = "/edits/"


@pytest.fixture
def conversation(support, agent, owner):
    agent(*TOOLS, name="editable", allow_edits=True)
    return agentkit.start("editable", owner=owner)


@pytest.fixture
def tab(profile, conversation, open_tab):
    return open_tab(path=PAGE)


def answered(conversation, *texts, **options):
    turns = [agentkit.wait_for(agentkit.send(conversation, text, **options)) for text in texts]
    return turns[0]


def editor(tab):
    return tab.page.get_by_label("Edit your message")


def begin_edit(tab, old, new):
    tab.page.locator(".from-user", has_text=old).get_by_role("button", name="Edit message").click()
    editor(tab).fill(new)


def has_focus(locator):
    return locator.evaluate("(each) => each.matches(':focus')")


def test_an_edit_replaces_what_followed_in_every_tab_and_keeps_the_files_and_the_draft(
    tab, open_tab, conversation, model, gate
):
    model.will(call("read"), "It is late.", Reply(["You are ", "welcome."], before={1: gate}), "It is here.")
    tab.attach(receipt_txt=b"Paid 39.00")
    tab.say("Where is\nA100?")
    tab.shows("Where is\nA100?", "It is late.")
    agentkit.add_message(conversation, "We close at five.", role="assistant")
    tab.say("Thanks")
    other = open_tab(path=PAGE)
    other.sees("You are")
    tab.composer.fill("A draft")

    begin_edit(tab, "A100", "Where is <b>A101</b>?")
    tab.sees("Sending this removes all later messages.")
    assert editor(tab.reload()).input_value() == "Where is <b>A101</b>?"
    tab.press("Send edit")
    tab.until(lambda: len(inputs()), 3)
    gate.set()

    for each in (tab, other, open_tab(path=PAGE)):
        each.shows("We close at five.", "Where is <b>A101</b>?", "It is here.")
        assert each.texts("#log .file, #log .step, .ending") == ["receipt.txt"]
        assert each.button("Show earlier messages").is_hidden()
    assert tab.composer.input_value() == "A draft"
    assert "Paid 39.00" in " ".join(model.prompts[-1].texts("user"))


def test_a_refund_is_not_paid_again_after_regenerate(tab, conversation, model):
    refund = call("atomic", note="Refund A101")
    model.will("Hello.", refund, "Refunded.", refund, "It was refunded already.")
    answered(conversation, "Hi", "Refund A101")
    tab.shows("Hi", "Hello.", "Refund A101", "Refunded.")

    tab.button("Regenerate").dblclick()

    tab.shows("Hi", "Hello.", "Refund A101", "It was refunded already.")
    assert inputs() == ["Hi", "Refund A101", "Refund A101"]
    assert ToolExecution.objects.count() == 2
    assert Effect.objects.count() == 1


def test_an_edit_whose_reply_is_lost_is_taken_once_even_through_a_reload(tab, conversation):
    answered(conversation, "One", "Two")
    tab.shows("One", "Done.", "Two", "Done.")
    tab.page.route("**/turns/", lose_reply)
    begin_edit(tab, "One", "Uno")
    editor(tab).press("Enter")
    tab.until(inputs, ["One", "Two", "Uno"])

    tab.reload()
    with tab.page.expect_response("**/turns/") as repeat:
        tab.page.unroute_all(behavior="ignoreErrors")

    assert repeat.value.status == 202
    tab.shows("Uno", "Done.")
    assert inputs() == ["One", "Two", "Uno"]


def test_an_edit_that_is_refused_or_overtaken_loses_no_text(tab, conversation):
    first = answered(conversation, "One")
    tab.page.route("**/turns/", lambda route: route.fulfill(status=429, json={}), times=1)
    begin_edit(tab, "One", "Mine")
    tab.press("Send edit")
    tab.sees("Not sent. That was too many messages")
    tab.shows("One", "Done.", "Mine")
    tab.press("Edit")
    assert editor(tab).input_value() == "Mine"

    held = hold(tab, "**/turns/")
    tab.press("Send edit")
    tab.until(lambda: tab.texts(".bubble"), ["Mine"])
    second = answered(conversation, "Theirs", replaces=first)
    tab.until(lambda: len(held), 1)
    held[0].continue_()
    tab.sees("Not sent. That message has already been replaced.")
    assert tab.button("Try again").is_hidden()
    tab.press("Edit")
    assert tab.composer.input_value() == "Mine"

    begin_edit(tab, "Theirs", "Half typed")
    answered(conversation, "Theirs again", replaces=second)
    tab.sees("That message can't be edited now.", tab.notice)
    assert tab.composer.input_value() == "Half typed\nMine"


def test_nothing_is_offered_that_the_server_would_refuse(tab, conversation, colleague):
    def offered():
        return tab.texts(".message:has(.edit) .bubble"), tab.button("Regenerate").count()

    answered(conversation, "One")
    tab.until(offered, (["One"], 1))
    agentkit.reply(conversation, "I'm here.", by=colleague)
    tab.say("Two")
    tab.shows("One", "Done.", "I'm here.", "Two")
    assert offered() == ([], 0)

    agentkit.hand_back(conversation, by=colleague)
    answered(conversation, "Three")
    answered(conversation, "A nudge", internal=True)

    tab.shows("One", "Done.", "I'm here.", "Two", "Three", "Done.", "Done.")
    assert offered() == (["Three"], 0)
    assert tab.button("Good answer").count() == 3
    tab.button("Good answer").last.click()
    tab.until(lambda: Turn.objects.get(input="A nudge").rating, 1)


def test_an_edit_of_a_turn_before_the_loaded_page_shows_what_is_left(profile, conversation, open_tab):
    answered(conversation, "Question 1")
    second = answered(conversation, "Question 2")
    agentkit.add_message(conversation, "We close at five.", role="assistant")
    answered(conversation, "Question 3", "Question 4")
    # Pages of one turn, since thirty would be slow to make.
    profile.route("**/events/*", lambda route: route.continue_(url=route.request.url.replace("last=30", "last=1")))
    tab = open_tab(path=PAGE)
    tab.shows("Question 4", "Done.")

    answered(conversation, "Another", replaces=second)
    tab.sees("Another")
    tab.press("Show earlier messages")

    tab.shows("Question 1", "Done.", "We close at five.", "Another", "Done.")
    begin_edit(tab, "Question 1", "The first")
    tab.press("Send edit")
    tab.shows("We close at five.", "The first", "Done.")
    assert tab.button("Show earlier messages").is_hidden()


def test_it_can_be_edited_and_cancelled_by_keyboard(tab, conversation):
    answered(conversation, "One")
    tab.button("Edit message").press("Enter")
    assert has_focus(editor(tab))
    tab.page.keyboard.type(" more")
    assert editor(tab).input_value() == "One more"
    assert tab.button("Regenerate").is_hidden()

    tab.page.keyboard.press("Escape")
    assert has_focus(tab.button("Edit message"))
    tab.page.keyboard.press("Enter")
    tab.page.keyboard.type(" less\n")

    tab.shows("One less", "Done.")
    assert has_focus(tab.composer)
    assert inputs() == ["One", "One less"]
