"""The thumbs under an answer."""

import pytest

from agentkit.models import Turn
from tests.clients.browser.sending import hold
from tests.support.provider import Reply

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]  # a site and a browser may start within a test


def pressed(tab):
    return tab.page.get_by_role("button", pressed=True).evaluate_all("(all) => all.map((each) => each.ariaLabel)")


def saved():
    return Turn.objects.values_list("rating", "rating_comment").get()


def test_a_rating_can_be_given_explained_changed_and_taken_back(tab, model, gate):
    model.will(Reply(["It is ", "late."], before={1: gate}))
    tab.say("Where is it?")
    tab.sees("It is")
    assert tab.button("Bad answer").count() == 0
    gate.set()

    tab.button("Bad answer").press("Enter")
    tab.button("Add a comment").wait_for()
    for key in ("Tab", "Enter"):
        tab.page.keyboard.press(key)
    tab.page.keyboard.type("Wrong order.\n")
    tab.sees("Thanks for your comment.")
    assert saved() == (-1, "Wrong order.")
    assert tab.page.locator("button:focus").text_content() == "Change comment"

    tab.reload().until(lambda: pressed(tab), ["Bad answer"])
    tab.press("Good answer")
    tab.until(lambda: pressed(tab), ["Good answer"])
    assert saved() == (1, None)
    tab.press("Good answer")
    tab.until(lambda: pressed(tab), [])
    assert saved() == (None, None)


def test_what_was_not_saved_does_not_look_saved(tab):
    tab.say("Hello")
    held = hold(tab, "**/rating/")
    tab.press("Good answer")
    tab.until(lambda: len(held), 1)
    assert pressed(tab) == []
    held[0].abort()
    tab.sees("We couldn't save your feedback.", tab.notice)
    assert pressed(tab) == []

    tab.press("Good answer")
    tab.until(lambda: len(held), 2)
    held[1].continue_()
    tab.press("Add a comment")
    comment = tab.page.get_by_label("Your comment on this answer")
    comment.fill("Quick.")
    tab.press("Send comment")
    tab.until(lambda: len(held), 3)
    held[2].fulfill(status=500)

    tab.sees("We couldn't save your feedback.", tab.notice)
    assert comment.input_value() == "Quick."
    assert saved() == (1, None)


def test_without_ratings_or_edits_a_message_has_no_buttons(profile, open_tab):
    tab = open_tab(path="/unrated/")
    tab.say("Hello")
    tab.shows("Hello", "Done.")
    assert tab.page.locator("#entries button").count() == 0
