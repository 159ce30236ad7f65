"""What withdrawn turns did to the world is told to the model, and is not done again."""

import pytest

import agentkit
from agentkit import Approval, Budget, ToolContext, ToolError, Wait
from tests.engine.edits import STAFF, done_before, edit, errors_of, has_read, pay, paying, payments
from tests.support.helpers import drain, fresh
from tests.support.provider import call

slow = pytest.mark.slow


@pytest.fixture
def ask_to_pay(agent, model, chat):
    """The model makes this call in every turn."""

    def ask_to_pay(tool, **arguments):
        agent(tool)
        model.works_through(call("pay", **arguments), "Done.")
        return agentkit.run(chat, "Mistyped.")

    return ask_to_pay


def pay_and_fail(ctx: ToolContext):
    pay(ctx)
    raise ToolError("Declined.")


def pay_and_wait(ctx: ToolContext):
    pay(ctx)
    return Wait(3600)


@pytest.mark.parametrize("effect", ["atomic", *(pytest.param(each, marks=slow) for each in ("external", "idempotent"))])
def test_a_call_that_had_its_effect_is_told_before_the_new_input_and_refused(ask_to_pay, model, effect):
    new = edit(ask_to_pay(paying(effect), amount=7))

    prompt = model.prompts[-1]
    assert done_before(prompt) == [
        {"tool": "pay", "arguments": {"amount": 7}, "status": "completed", "outcome": "Paid 7."}
    ]
    assert prompt.texts("user")[1:] == ["Edited."]
    assert not has_read(prompt, "Mistyped")
    assert errors_of(new) == ["repeated_call"]
    assert payments() == [7]


def test_a_read_is_not_told_and_is_made_again(ask_to_pay, model):
    assert errors_of(edit(ask_to_pay(paying("read")))) == [None]
    assert model.prompts[-1].texts("user") == ["Edited."]


def test_a_call_is_the_same_however_it_is_written_and_another_is_made(ask_to_pay, model):
    turn = ask_to_pay(paying())
    model.will([call("pay", amount="5"), call("pay", amount=6)])
    assert errors_of(edit(turn)) == ["repeated_call", None]
    assert payments() == [5, 6]


@slow
def test_a_later_request_may_have_the_call_made_again(ask_to_pay, chat):
    edit(ask_to_pay(paying()))
    assert errors_of(agentkit.run(chat, "Yes, pay a second time.")) == [None]


@slow
def test_a_call_of_a_turn_that_stays_may_be_made_again(ask_to_pay, model, chat):
    ask_to_pay(paying())
    model.will("Anything else?")
    assert errors_of(edit(agentkit.run(chat, "Thanks."), "Once more.")) == [None]


@slow
@pytest.mark.parametrize("is_denied", [True, False])
def test_a_call_that_was_denied_or_never_ran_is_asked_about_again(ask_to_pay, model, staff, is_denied):
    turn = ask_to_pay(paying("external", approval=STAFF))
    if is_denied:
        agentkit.deny(turn.tool_executions.get(), by=staff)
        drain()

    assert edit(turn).tool_executions.get().is_awaiting_approval
    assert done_before(model.prompts[-1]) == []
    assert payments() == []


@slow
def test_a_call_that_its_owner_was_not_allowed_is_not_refused_as_a_repeat(ask_to_pay):
    assert errors_of(edit(ask_to_pay(paying("external", permission="desk.approve")))) == ["permission_denied"]


@slow
@pytest.mark.parametrize(("effect", "error"), [("atomic", "tool_error"), ("external", "repeated_call")])
def test_a_call_that_failed_is_made_again_only_if_it_was_rolled_back(ask_to_pay, effect, error):
    assert errors_of(edit(ask_to_pay(paying(effect, pay_and_fail)))) == [error]


def test_nobody_is_asked_to_approve_a_repeat_whether_of_what_was_asked_or_of_what_was_approved(
    ask_to_pay, model, staff
):
    turn = ask_to_pay(paying(approval=Approval(permission="desk.approve", editable=["amount"])), amount=50)
    agentkit.approve(turn.tool_executions.get(), by=staff, arguments={"amount": 20})
    drain()
    model.will([call("pay", amount=50), call("pay", amount=20)])

    assert errors_of(edit(turn)) == ["repeated_call"] * 2
    assert done_before(model.prompts[-1])[0]["arguments"] == {"amount": 20}
    assert payments() == [20]


@pytest.mark.parametrize("answer", [pytest.param({}, marks=slow), {"error": "The bank said no."}])
def test_an_atomic_call_that_went_on_to_wait_has_had_its_effect_however_that_ended(ask_to_pay, answer):
    turn = ask_to_pay(paying("atomic", pay_and_wait))
    if answer:
        agentkit.resolve(turn.tool_executions.get(), **answer)
        drain()

    assert errors_of(edit(turn)) == ["repeated_call"]
    assert payments() == [5]


def test_an_edit_of_an_edit_repeats_nothing_that_either_did(ask_to_pay, model):
    turn = ask_to_pay(paying(), amount=1)
    model.works_through([call("pay", amount=1), call("pay", amount=2)], "Done.")
    third = edit(edit(turn, "Second try."), "Third try.")

    assert errors_of(third) == ["repeated_call"] * 2
    assert [each["outcome"] for each in done_before(model.prompts[-1])] == ["Paid 1.", "Paid 2."]
    assert not has_read(model.prompts[-1], "Second try")


@slow
def test_a_retry_of_the_new_turn_still_refuses(ask_to_pay, chat):
    new = agentkit.send(chat, "Edited.", replaces=ask_to_pay(paying()))
    agentkit.retry(agentkit.cancel(new))
    drain()
    assert errors_of(new) == ["repeated_call"]


@slow
@pytest.mark.parametrize("first", ["bot", "cashier"])
@pytest.mark.parametrize("second", ["bot", "cashier"])
def test_a_call_is_refused_whether_the_agent_or_its_sub_agent_makes_it(agent, model, chat, first, second):
    scripts = {"bot": [call("pay"), "Done."], "cashier": [call("cashier", task="Pay."), call("pay"), "Paid.", "Done."]}
    payment = paying()
    agent(payment, sub_agents=[agent(payment, name="cashier")])
    model.will(*scripts[first], *scripts[second])

    assert edit(agentkit.run(chat, "Mistyped.")).status == "completed"
    assert [each["tool"] for each in done_before(model.prompts[-1])] == ["pay"]
    assert payments() == [5]


@slow
def test_an_edit_cancels_a_sub_agent_that_waits_for_approval(agent, model, chat):
    agent(sub_agents=[agent(paying(approval=STAFF), name="cashier")])
    model.will(call("cashier", task="Pay."), call("pay"))
    turn = agentkit.run(chat, "Mistyped.")
    edit(turn)

    assert errors_of(turn.children.get()) == ["not_run"]
    assert fresh(turn).error["code"] == "withdrawn"


@slow
def test_what_the_model_is_told_stays_short_however_much_was_done(agent, model, chat):
    def write(page: int, text: str):
        return text

    agent(paying(function=write), budget=Budget(tool_calls=60))
    model.will(*([call("pay", page=10 * tens + page, text="x" * 2100) for page in range(10)] for tens in range(4)))
    edit(agentkit.run(chat, "Write.").raise_for_status())

    assert len(done_before(model.prompts[-1])) == 40
    assert len(model.prompts[-1].texts("user")[0]) < 30_000
