"""The admin's inbox for taking over, in Chromium, under the example's strict content security policy."""

import threading

import pytest
from django.contrib.sessions.models import Session

import agentkit
from agentkit import Approval, tool
from agentkit.toolkits import HandOff
from tests.admin.take_over import INBOX, page_of, refund, replies, supporter
from tests.clients.chromium import NOTE_VIOLATIONS, chromium
from tests.clients.live_server import in_this_process
from tests.support.helpers import drain, eventually, in_thread
from tests.support.provider import Reply, call

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]  # a browser starts within a test

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>[a](javascript:alert(3)) " + "W" * 300


def aside(function, *args, **kwargs):
    """Playwright runs an event loop in the test's thread, and there Django refuses to query."""
    return in_thread(function, *args, **kwargs).result(60)


@pytest.fixture
def site():
    """A WSGI server in this process, so that it knows the test's agents."""
    with in_this_process() as url:
        yield url


@pytest.fixture
def open_as(site):
    """Gives a page in a browser profile of its own. No page may throw, break the policy, or ask another site."""
    problems = []

    def open_as(name, path, **options):
        aside(supporter, name)
        profile = browser.new_context(**options)
        profile.set_default_timeout(30_000)
        profile.add_init_script(NOTE_VIOLATIONS)
        profile.on("weberror", lambda error: problems.append(error.error.message))
        profile.on("request", lambda request: request.url.startswith(f"{site}/") or problems.append(request.url))
        page = profile.new_page()
        assert "default-src 'self'" in page.goto(site + path).headers["content-security-policy"]
        log_in(page, name)
        return page

    with chromium() as browser:
        yield open_as
    assert problems == []


def log_in(page, name):
    page.fill("[name=username]", name)
    page.fill("[name=password]", "pw")
    with page.expect_navigation():
        page.get_by_role("button", name="Log in").click()


def say(conversation, text):
    aside(agentkit.send, conversation, text)
    aside(drain)


def in_transcript(page, text):
    page.get_by_role("log").get_by_text(text).first.wait_for()


def reply_box(page):
    return page.get_by_label("Your reply")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def until_idle(page):
    page.locator(".ak-desk:not([aria-busy])").wait_for()


def test_a_request_comes_in_and_staff_read_it_live_reply_and_hand_back(agent, model, chat, open_as):
    agent(name=chat.agent_name, toolkits=[HandOff()])
    model.will(call("ask_for_a_person", reason="Wants a refund."), "I have asked.")
    page = open_as("sam", INBOX)
    page.get_by_text("Nobody is waiting.").wait_for()
    say(chat, "A person, please.")
    entry = page.get_by_role("link", name="Wants a refund.")
    entry.wait_for()
    assert page.title().startswith("(1) Inbox")
    entry.press("Enter")

    page.locator("summary", has_text="ask_for_a_person").click()
    reply_box(page).press_sequentially("Hello,\nI am")
    say(chat, "Is anyone there?")
    in_transcript(page, "Is anyone there?")
    assert page.get_by_text("details are private").is_visible()
    page.keyboard.type(" here.")
    page.keyboard.press("Control+Enter")
    in_transcript(page, "sam (staff)")
    assert aside(replies, chat) == ["Hello,\nI am here."]
    assert reply_box(page).input_value() == ""

    page.get_by_label("Note for the agent").fill("Refund agreed.")
    press(page, "Hand back")
    page.get_by_text("The agent has this conversation.").wait_for()
    assert not page.get_by_role("button", name="Hand back").is_visible()
    gate = threading.Event()
    model.will(Reply(["You are ", "welcome."], before={2: gate}))
    answering = in_thread(say, chat, "Thanks.")
    in_transcript(page, "You are")
    gate.set()
    answering.result(60)
    in_transcript(page, "You are welcome.")
    assert "Refund agreed." in str(model.prompts[-1])


def test_the_second_of_two_is_told_who_won_keeps_their_words_and_may_take_it(chat, open_as):
    sam, kim = (open_as(name, page_of(chat)) for name in ("sam", "kim"))
    press(sam, "Take over")
    sam.get_by_label("Note for the agent").fill("Half a note")
    reply_box(kim).fill("Kim here.")
    press(kim, "Send")
    kim.get_by_role("alert").get_by_text("held by sam").wait_for()
    until_idle(kim)

    kim.once("dialog", lambda dialog: dialog.accept())
    press(kim, "Take it from sam")
    kim.get_by_text("You hold this conversation.").wait_for()
    press(kim, "Send")
    in_transcript(sam, "Kim here.")
    assert sam.get_by_text("kim holds this conversation.").is_visible()
    assert sam.get_by_label("Note for the agent").is_visible()
    assert sam.get_by_label("Note for the agent").input_value() == "Half a note"


def test_a_reply_is_added_once_after_a_double_click_or_a_lost_response_and_later_typing_is_kept(chat, open_as):
    page = open_as("sam", page_of(chat))
    posts = []
    page.route(
        "**/inboxpage/*/", lambda route: posts.append(route) if route.request.method == "POST" else route.fallback()
    )
    reply_box(page).fill("One.")
    page.get_by_role("button", name="Send").dblclick()
    reply_box(page).press_sequentially("Two.")
    (first,) = posts
    first.continue_()
    until_idle(page)
    assert reply_box(page).input_value() == "Two."

    press(page, "Send")
    eventually(lambda: page.title() and posts[1:])  # Playwright handles events only while it is being called
    posts[1].fetch()
    posts[1].abort()
    page.get_by_text("That may not have gone through.").wait_for()
    page.unroute_all()
    page.reload()
    assert reply_box(page).input_value() == "Two."
    press(page, "Send")
    until_idle(page)
    assert reply_box(page).input_value() == ""
    assert aside(replies, chat) == ["One.", "Two."]

    reply_box(page).fill("Two.")
    press(page, "Send")
    until_idle(page)
    assert aside(replies, chat) == ["One.", "Two.", "Two."]


def test_what_was_typed_outlasts_an_outage_and_an_ended_session(chat, open_as):
    page = open_as("sam", page_of(chat))
    reply_box(page).fill("A long answer.")
    page.route("**/*shown=*", lambda route: route.fulfill(status=502))
    page.get_by_text("The server can't be reached").wait_for()
    page.unroute_all()
    page.get_by_text("The server can't be reached").wait_for(state="hidden")

    aside(lambda: Session.objects.all().delete())
    press(page, "Send")
    page.get_by_role("link", name="Log in again").click()
    log_in(page, "sam")
    press(page, "Send")
    in_transcript(page, "A long answer.")


def test_eight_tabs_block_no_reply_even_after_logging_in_again_in_one(chat, site, open_as):
    first = open_as("sam", page_of(chat))
    for _ in range(7):
        last = first.context.new_page()
        last.goto(site + page_of(chat))
    press(last, "Log out")
    last.goto(site + page_of(chat))
    log_in(last, "sam")
    say(chat, "Hello?")
    in_transcript(first, "Hello?")
    reply_box(first).fill("Hello.")
    press(first, "Send")
    in_transcript(last, "sam (staff)")


def test_on_a_phone_hostile_text_stays_text_and_a_background_call_can_be_cancelled(agent, model, chat, open_as):
    agent(
        tool(refund, effect="atomic", background=True, approval=Approval(permission="desk.approve")),
        name=chat.agent_name,
    )
    model.will(Reply([HOSTILE], [call("refund", amount=40), call(HOSTILE, text=HOSTILE)]), HOSTILE)
    page = open_as("sam", page_of(chat), viewport={"width": 390, "height": 800})
    say(chat, HOSTILE)
    reply_box(page).fill(HOSTILE)
    press(page, "Send")
    in_transcript(page, "sam (staff)")
    assert page.locator("article .ak-text").all_inner_texts() == [HOSTILE] * 4
    assert page.get_by_role("log").locator("img, script, a").count() == 0
    for selector in ("html", "[role=log]"):
        assert page.locator(selector).evaluate("(element) => element.scrollWidth <= element.clientWidth")

    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Cancel refund")
    page.get_by_text("Open in the background").wait_for(state="hidden")
    assert "cancelled" in page.locator("summary", has_text="refund").inner_text()
