"""Stop works whatever is queued or open, and leaves no doubt about what was done."""

import threading

import pytest

import agentkit
from agentkit import Agent, Approval, tool
from agentkit.exceptions import OutcomeUnknown
from agentkit.models import ToolExecution, Turn
from tests.clients.browser.conftest import PLAIN_HTTP_HOST
from tests.project.desk.agents import act, refund
from tests.project.desk.models import Effect
from tests.support.provider import Reply, call

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]  # a site and a browser may start within a test

refund_later = tool(
    act, name="pay_back", effect="atomic", background=True, approval=Approval(permission="desk.approve")
)

# A headless browser shows and focuses all its tabs. This gives the focus to the last one, as a real one does.
FOCUS_THE_LAST_TAB = """
    let isFocused = true;
    const tabs = new BroadcastChannel("focus");
    tabs.onmessage = () => { isFocused = false; dispatchEvent(new Event("blur")); };
    tabs.postMessage("");
    document.hasFocus = () => isFocused;
"""


def never_ending(text):
    return Reply([text, " and so on"], before={1: threading.Event()})


def statuses():
    return set(Turn.objects.values_list("status", flat=True))


def ask_for_a_refund(tab):
    tab.say("Refund it")
    tab.sees("Waiting for staff to approve")


def test_stop_ends_the_answer_and_the_chat_goes_on(tab, model):
    model.will(never_ending("Once upon"))
    tab.say("Tell me a story")
    tab.sees("Once upon")

    tab.press("Stop")

    tab.sees("Stopped.")
    assert model.hung_up.wait(60)
    tab.say("Thanks")
    tab.shows("Tell me a story", "Thanks", "Done.")


def test_stop_ends_a_waiting_refund_and_five_queued_messages_which_stay_in_view(tab, model):
    streams = []
    tab.page.on("request", lambda request: "/events/" in request.url and streams.append(request.url))
    model.will(call("refund"))
    ask_for_a_refund(tab)
    more = [f"Hello? {number}" for number in range(5)]
    for text in more:
        tab.say(text)
    tab.until(lambda: tab.texts(".delivery"), ["Waiting its turn"] * 5)

    tab.press("Stop")

    tab.shows("Refund it", *more)
    assert len(streams) == 1
    assert statuses() == {"cancelled"}
    assert ToolExecution.objects.get().status == "cancelled"
    tab.reload().shows("Refund it", *more)
    assert tab.texts(".delivery") == ["Stopped before the assistant read it"] * 5
    assert tab.texts(".step, .ending") == ["Refund · Cancelled", "Stopped."]


@pytest.mark.parametrize("host", ["127.0.0.1", PLAIN_HTTP_HOST])
def test_stop_works_with_more_tabs_than_the_browser_has_connections(site, signed_in, open_tab, model, host):
    profile = signed_in(f"http://{host}:{site.port}")
    has_locks = host != PLAIN_HTTP_HOST
    if not has_locks:
        profile.add_init_script(FOCUS_THE_LAST_TAB)
    model.will(call("refund"))
    ask_for_a_refund(first := open_tab(profile))
    assert first.page.evaluate("'locks' in navigator") == has_locks
    tabs = [first, *(open_tab(profile) for _ in range(7))]

    tabs[5].press("Stop")

    for tab in tabs:
        tab.sees("Stopped.")
    assert statuses() == {"cancelled"}


def test_a_hidden_tab_gives_up_its_stream_and_catches_up_when_it_is_shown(tab):
    def set_hidden(is_hidden):
        script = """(value) => {
            Object.defineProperty(document, "hidden", { value, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        }"""
        tab.page.evaluate(script, is_hidden)

    def streams():
        return tab.page.evaluate("async () => (await navigator.locks.query()).held.length")

    tab.say("Hello")
    tab.shows("Hello", "Done.")
    assert streams() == 1
    set_hidden(True)
    tab.until(streams, 0)
    agentkit.send(Turn.objects.get().conversation, "Meanwhile")
    set_hidden(False)

    tab.shows("Hello", "Done.", "Meanwhile", "Done.")
    tab.until(streams, 1)
    assert tab.notice.inner_text() == ""


def test_stop_also_ends_a_message_that_was_still_on_its_way(tab, model):
    model.default = never_ending("Well")
    held = []
    tab.page.route("**/turns/", lambda route: held.append(route))
    tab.say("In flight")
    tab.say("Behind it")
    tab.until(lambda: len(held), 1)

    with tab.page.expect_response("**/cancel/"):
        tab.press("Stop")
    held[0].continue_()

    tab.shows("In flight", "Behind it")
    assert list(Turn.objects.values_list("input", "status")) == [("In flight", "cancelled")]
    assert tab.texts(".delivery > span") == ["Not sent."]


def test_a_stop_that_does_not_get_through_says_so(tab, model):
    model.will(call("refund"))
    ask_for_a_refund(tab)
    tab.page.route("**/cancel/", lambda route: route.abort())

    tab.press("Stop")

    tab.sees("We couldn't stop the assistant.", tab.notice)
    tab.page.unroute_all()
    tab.press("Stop")
    tab.sees("Stopped.")


def test_after_stop_it_is_plain_that_the_refund_was_made(tab, model, staff):
    model.will(call("read"), call("refund", note="pay $10"), never_ending("Good news"))
    ask_for_a_refund(tab)
    agentkit.approve(ToolExecution.objects.get(tool_name="refund"), by=staff)
    tab.sees("Good news")

    tab.press("Stop")

    ending = ["Stopped.", "Already done, and not undone: Refund did pay $10"]
    tab.until(lambda: tab.texts(".ending p"), ending)
    tab.reload().until(lambda: tab.texts(".ending p"), ending)
    assert Effect.objects.filter(note="pay $10").count() == 1


def test_so_it_is_when_a_sub_agent_made_it(tab, model, support, staff):
    support(sub_agents=[Agent(name="billing", description="Pays.", tools=[refund])])
    model.will(call("billing", task="Refund"), call("refund", note="pay $10"), never_ending("Paid"))
    ask_for_a_refund(tab)
    agentkit.approve(ToolExecution.objects.get(tool_name="refund"), by=staff)
    tab.until(lambda: len(model.prompts), 3)

    tab.press("Stop")

    tab.sees("Already done, and not undone: Refund")
    tab.sees("This may have been done, so check before you ask again: Billing")


@pytest.mark.parametrize("is_held", [False, True], ids=["at once", "while a person has the chat"])
def test_so_it_is_when_it_was_made_in_the_background(tab, model, support, staff, colleague, is_held):
    support(refund_later)
    model.will(call("pay_back", note="pay $10"), "I have asked.", never_ending("Good news"))
    tab.say("Refund it")
    tab.shows("Refund it", "I have asked.")
    execution = ToolExecution.objects.get()
    if is_held:
        agentkit.take_over(execution.turn.conversation, by=colleague)
    agentkit.approve(execution, by=staff)
    tab.shows_steps("Pay back · Done")
    if is_held:
        agentkit.hand_back(execution.turn.conversation, by=colleague)
    tab.sees("Good news")

    tab.press("Stop")

    tab.sees("Already done, and not undone: Pay back")
    tab.reload().sees("Already done, and not undone: Pay back")


def test_after_stop_it_is_plain_what_is_in_doubt_and_what_goes_on(tab, model, support):
    @tool
    def charge() -> str:
        """Charge the card."""
        raise OutcomeUnknown("The bank hung up.")

    support(charge, refund_later)
    model.will(call("charge"), call("pay_back"), never_ending("Well"))
    tab.say("Swap it")
    tab.sees("Well")

    tab.press("Stop")

    ending = ["Stopped.", "This may have been done, so check before you ask again: Charge", "Still going on: Pay back"]
    tab.until(lambda: tab.texts(".ending p"), ending)
    tab.press("Cancel: Pay back")
    tab.until(lambda: tab.texts(".ending p"), ending[:2])
