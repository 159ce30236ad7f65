"""Tool progress, confirmations, questions, approvals and background work."""

from typing import Literal

import pytest

import agentkit
from agentkit import Agent, Approval, ToolError, Wait, tool
from agentkit.models import ToolExecution
from agentkit.testing import ScriptedModel
from tests.clients.browser.answers import Collection
from tests.clients.scripts import confirm
from tests.project.desk.agents import act, refund
from tests.project.desk.models import Effect
from tests.support.helpers import eventually
from tests.support.processes import Gate
from tests.support.provider import call

pytestmark = [pytest.mark.services, pytest.mark.timeout(300)]  # a site and a browser may start within a test


def asking(expects, **options):
    @tool(effect="read", **options)
    def ask() -> Wait:
        """Ask the customer."""
        return Wait(600, expects=expects, by="owner", prompt="Tell us more?")

    return ask


def result():
    return ToolExecution.objects.get().result


def test_each_step_shows_its_progress_under_the_projects_label_and_none_of_its_details(tab, model, support, tmp_path):
    @tool(effect="read")
    def check_stock() -> str:
        """Check the stock."""
        raise ToolError("Row 17 is locked.")

    support(check_stock)
    gate = Gate(tmp_path)
    model.will(call("read", gate=gate.path), call("check_stock"), "Sorry.")
    tab.say("Look")
    try:
        tab.shows_steps("Look it up · Working…")
    finally:
        gate.open()

    tab.shows("Look", "Sorry.")
    tab.shows_steps("Look it up · Done", "Check stock · Didn't work")
    assert "Row 17" not in tab.log.inner_text()


def test_a_terminal_tools_result_is_shown_as_the_answer(tab, model, support):
    support(tool(act, name="finish", effect="read", terminal=True))
    model.will(call("finish", note="it all"))
    tab.say("Go")
    tab.shows("Go", "did it all")


@pytest.mark.parametrize(("choice", "step", "effects"), [("Confirm", "Done", 1), ("Decline", "Not approved", 0)])
def test_the_owner_sees_what_they_confirm_and_decides_in_any_tab(tab, open_tab, model, choice, step, effects):
    model.will(call("confirm", note="close my account"))
    tab.say("Close it")
    tab.sees("close my account", tab.open_calls)

    open_tab().press(choice)

    tab.shows("Close it", "Done.")
    tab.shows_steps(f"Confirm · {step}")
    assert tab.open_calls.inner_text() == ""
    assert Effect.objects.count() == effects


def test_a_double_click_on_confirm_does_not_confirm_the_next_one_too(tab, model):
    model.will(call("confirm", note="first"), call("confirm", note="the next one"))
    tab.say("Both")
    tab.press("Confirm")
    tab.sees("the next one", tab.open_calls)

    tab.button("Confirm").dispatch_event("click", {"detail": 2})
    tab.press("Decline")

    tab.shows("Both", "Done.")
    assert [effect.note for effect in Effect.objects.all()] == ["first"]


def test_a_sub_agents_approval_and_confirmation_are_shown_like_any_other(tab, model, support, staff):
    support(sub_agents=[Agent(name="billing", description="Pays.", tools=[refund, confirm])])
    model.will(call("billing", task="Refund"), call("refund"), call("confirm", note="to my card"), "Paid.", "All done.")
    tab.say("Refund it")
    tab.shows_steps("Billing · Working…", "Refund · Waiting for staff to approve")
    tab.reload().shows_steps("Billing · Working…", "Refund · Waiting for staff to approve")
    assert tab.button("Confirm").count() == 0

    agentkit.approve(ToolExecution.objects.get(tool_name="refund"), by=staff)
    tab.press("Confirm")

    tab.shows("Refund it", "All done.")
    tab.shows_steps("Billing · Done", "Refund · Done", "Confirm · Done")


@pytest.mark.parametrize(
    ("expects", "answer", "expected"),
    [
        (None, lambda card: card.get_by_label("Your answer").fill("The blue one"), "The blue one"),
        (int, lambda card: card.get_by_label("Your answer").fill("0"), 0),
        (bool, lambda card: card.get_by_label("No").check(), False),
        (Literal["A100"] | Literal["A101"], lambda card: card.get_by_label("A101").check(), "A101"),
        (Literal[tuple(range(10))], lambda card: card.get_by_label("Your answer").select_option("7"), 7),
        (dict[str, int], lambda card: card.get_by_label("Your answer").fill('{"a": 1}'), {"a": 1}),
    ],
    ids=["anything", "number", "yes or no", "few choices", "many choices", "no form"],
)
def test_a_question_is_asked_with_the_field_that_its_type_needs(tab, model, support, expects, answer, expected):
    support(asking(expects))
    model.will(call("ask"))
    tab.say("Help")
    tab.sees("Tell us more?", tab.open_calls)

    answer(tab.open_calls)
    tab.press("Send answer")

    tab.shows("Help", "Done.")
    assert result() == expected


def test_a_form_keeps_what_was_typed_while_the_chat_moves_and_when_it_is_refused(tab, model, support):
    support(asking(Collection, background=True))
    model.will(call("ask"), "Please fill that in.")
    tab.say("Collect it")
    card = tab.open_calls
    card.get_by_label("Postcode").fill("0000")
    card.get_by_label("Day").fill("2030-01-02")
    card.get_by_label("Parcels").fill("2")
    card.get_by_label("Yes").check()
    card.get_by_label("evening").check()
    card.get_by_label("Names").fill("Top bell\nSide door")
    tab.say("Nearly there")
    tab.shows("Collect it", "Please fill that in.", "Nearly there", "Done.")

    tab.press("Send answer")
    tab.until(
        lambda: tab.texts(".complaint"), ["That answer wasn't accepted. Please check it. We don't collect from there."]
    )
    card.get_by_label("Postcode").fill("1234")
    tab.press("Send answer")

    tab.shows_steps("Ask · Done")
    assert result() == {
        "address": {"postcode": "1234"},
        "day": "2030-01-02",
        "parcels": 2,
        "is_fragile": True,
        "times": ["evening"],
        "names": ["Top bell", "Side door"],
        "note": None,
        "floor": 1.5,
    }


def test_a_question_can_be_skipped(tab, model, support):
    support(asking(str))
    model.will(call("ask"))
    tab.say("Help")
    tab.press("Skip")

    tab.shows("Help", "Done.")
    assert "chose not to answer" in model.prompts[-1].results[0]


def test_background_work_is_listed_until_it_ends_and_can_be_cancelled(tab, model, support):
    approval = Approval(permission="desk.approve", summary=lambda note: "For staff alone")
    support(tool(act, name="pay_back", effect="atomic", background=True, approval=approval))
    model.will(call("pay_back"), "I have asked.", "It is cancelled.")
    tab.say("Refund it")
    tab.shows("Refund it", "I have asked.")
    tab.reload().sees("Pay back · Waiting for staff to approve", tab.open_calls)
    assert tab.page.get_by_text("For staff alone").count() == 0

    tab.press("Cancel: Pay back")

    tab.shows("Refund it", "I have asked.", "It is cancelled.")
    tab.shows_steps("Pay back · Cancelled")
    assert tab.open_calls.inner_text() == ""


@pytest.fixture
def question_in_background(chat, model, support, worker):
    support(asking(str, background=True))
    model.will(call("ask"), "Please answer.")
    agentkit.wait_for(agentkit.send(chat, "Help"))
    eventually(ToolExecution.objects.filter(status="waiting").exists)


def state_first(route):
    response = route.fetch(url=route.request.url.replace("follow=true", "follow=false"))
    events = response.text().split("\n\n")
    state = next(event for event in events if "event: state" in event)
    route.fulfill(response=response, body="\n\n".join([state, *events]))


def test_a_background_call_has_its_step_if_the_state_tells_of_it_first(question_in_background, profile, open_tab):
    profile.route("**/events/*", state_first, times=1)

    open_tab().shows_steps("Ask · Waiting for your answer")


def test_a_sub_agents_background_call_has_its_step_if_the_state_tells_of_it_first(
    chat, model, support, profile, open_tab
):
    approval = Approval(permission="desk.approve")
    pay_back = tool(act, name="pay_back", effect="atomic", background=True, approval=approval)
    support(sub_agents=[Agent(name="billing", description="Pays.", tools=[pay_back])])
    model.will(call("billing", task="Refund"), call("pay_back"), "Asked.", "I have asked.")
    agentkit.send(chat, "Refund it")
    eventually(chat.turns.filter(status="completed").exists)
    profile.route("**/events/*", state_first, times=1)

    open_tab().shows_steps("Billing · Done", "Pay back · Waiting for staff to approve")


def test_a_background_call_among_the_earlier_messages_is_seen_to_end(question_in_background, chat, open_tab):
    with ScriptedModel(then="Done."):
        for number in range(30):
            agentkit.run(chat, f"Question {number}")
    tab = open_tab()
    tab.press("Show earlier messages")
    tab.shows_steps("Ask · Waiting for your answer")

    agentkit.resolve(ToolExecution.objects.get(), "Blue")

    tab.shows_steps("Ask · Done")
