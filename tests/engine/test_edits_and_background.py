"""Edits among what outlives a turn: background calls, their outcomes, and people."""

import pytest

import agentkit
from agentkit import Wait, tool
from agentkit.exceptions import Conflict
from agentkit.models import ToolExecution, Turn
from agentkit.tasks import advance_turn
from agentkit.toolkits import HandOff
from tests.engine.edits import STAFF, done_before, edit, errors_of, has_read, outcomes_in, paying, payments
from tests.support.helpers import assert_sound, drain, fresh, recover
from tests.support.provider import call

slow = pytest.mark.slow

pause = tool(lambda: Wait(3600), name="pause", effect="read")


@pytest.fixture
def submit(agent, model, chat):
    """Gives a turn that has submitted a call, which has yet to run, and has then made the calls that are given."""

    def submit(*then, effect="atomic", **options):
        agent(paying(effect, background=True, **options), pause, toolkits=[HandOff()])
        model.will([call("pay"), *then])
        turn = agentkit.send(chat, "Mistyped.")
        advance_turn(turn.pk)
        return turn

    return submit


def outcome_turns():
    return Turn.objects.filter(options__has_key="outcome_of")


@pytest.mark.parametrize("approval", [STAFF, pytest.param(None, marks=slow)])
def test_an_open_background_call_is_cancelled_and_the_agent_hears_nothing_of_it(submit, model, approval):
    turn = submit(approval=approval)
    edit(turn)

    assert errors_of(turn) == ["not_run"]
    assert model.prompts[-1].items == [("user", "Edited.")]
    assert not outcome_turns()
    assert payments() == []


@slow
def test_a_sub_agents_background_call_is_cancelled_too(agent, model, chat):
    agent(sub_agents=[agent(paying(background=True, approval=STAFF), name="cashier")])
    model.will(call("cashier", task="Pay."), call("pay"))
    edit(agentkit.run(chat, "Mistyped."))

    assert ToolExecution.objects.get(tool_name="pay").status == "cancelled"
    assert model.prompts[-1].items == [("user", "Edited.")]


@slow
@pytest.mark.parametrize("outcome", ["heard", "queued", "left"])
def test_a_background_call_that_has_ended_is_told_once_and_refused(submit, model, outcome):
    turn = submit() if outcome == "heard" else submit(call("pause"))
    drain()
    if outcome == "left":
        agentkit.cancel(outcome_turns().get())
    model.will(call("pay"))

    assert errors_of(edit(turn)) == ["repeated_call"]
    assert [each["outcome"] for each in done_before(model.prompts[-1])] == ["Paid 5."]
    assert outcomes_in(model.prompts[-1]) == []
    assert payments() == [5]


def test_a_background_read_whose_outcome_was_withdrawn_unheard_is_made_again(submit, model):
    turn = submit(call("pause"), effect="read")
    drain()
    model.will(call("pay"))

    assert errors_of(edit(turn)) == [None]
    assert outcomes_in(model.prompts[-1]) == ["Paid 5."]


def test_an_outcome_turn_that_follows_from_the_new_turn_refuses_the_call_too(submit, model):
    turn = submit()
    drain()
    model.will(call("pay", amount=6), "Submitted.", call("pay"))
    edit(turn)

    assert errors_of(outcome_turns().latest("sequence")) == ["repeated_call"]
    assert payments() == [5, 6]


@slow
def test_an_earlier_turns_open_call_goes_on(submit, model, chat, staff):
    turn = submit(approval=STAFF)
    edit(agentkit.run(chat, "Two."))
    agentkit.approve(turn.tool_executions.get(), by=staff)
    drain()

    assert outcomes_in(model.prompts[-1]) == ["Paid 5."]
    assert_sound()


@slow
@pytest.mark.parametrize("outcome", ["heard", "queued"])
def test_an_earlier_turns_outcome_outlives_the_turn_that_brought_it_but_not_the_one_that_asked(
    submit, model, chat, staff, outcome
):
    first = submit(approval=STAFF)
    model.will("Done." if outcome == "heard" else call("pause"))
    second = agentkit.run(chat, "Two.")
    agentkit.approve(first.tool_executions.get(), by=staff)
    drain()

    edit(edit(second))
    assert outcomes_in(model.prompts[-1]) == ["Paid 5."]
    assert done_before(model.prompts[-1]) == []

    edit(first)
    assert outcomes_in(model.prompts[-1]) == []
    assert len(done_before(model.prompts[-1])) == 1


@slow
def test_an_earlier_outcome_stays_though_a_withdrawn_call_had_the_very_same(submit, model, chat):
    first = submit(call("pause"))
    drain()
    agentkit.cancel(outcome_turns().get())
    agentkit.cancel(first)
    second = submit()
    drain()
    edit(second)

    assert payments() == [5, 5]
    assert outcomes_in(model.prompts[-1]) == ["Paid 5."]
    assert len(done_before(model.prompts[-1])) == 1


@pytest.fixture
def ask_for_a_person(agent, model, chat):
    def ask_for_a_person():
        model.will(call("ask_for_a_person", reason="Cross."))
        turn = agentkit.send(chat, "A person, please.")
        drain()
        assert fresh(chat).waits_for_person
        return turn

    agent(toolkits=[HandOff()])
    return ask_for_a_person


def test_withdrawing_the_turn_that_asked_for_a_person_gives_the_conversation_back(ask_for_a_person, model, chat):
    assert edit(ask_for_a_person()).output_text == "Done."
    recover()

    assert not fresh(chat).is_with_people
    assert model.prompts[-1].items == [("user", "Edited.")]


@slow
def test_a_message_can_be_edited_while_the_conversation_goes_on_waiting_for_a_person(ask_for_a_person, model, chat):
    ask_for_a_person()
    assert edit(agentkit.send(chat, "Mistyped.")).output_text == ""
    assert fresh(chat).waits_for_person

    recover()
    assert has_read(model.prompts[-1], "Edited.")
    assert not has_read(model.prompts[-1], "Mistyped.")


@slow
@pytest.mark.parametrize("is_withdrawn", [False, True])
def test_an_outcome_that_was_put_off_for_people_is_told_once_when_the_request_is_withdrawn(
    submit, ask_for_a_person, model, staff, is_withdrawn
):
    first = submit(approval=STAFF)
    second = ask_for_a_person()
    agentkit.approve(first.tool_executions.get(), by=staff)
    drain()
    edit(first if is_withdrawn else second)

    assert len(done_before(model.prompts[-1])) == is_withdrawn
    assert len(outcomes_in(model.prompts[-1])) == (not is_withdrawn)


def test_nothing_that_staff_have_read_can_be_replaced(chat, clerk):
    before = agentkit.send(chat, "One.")
    never_began = agentkit.cancel(agentkit.send(chat, "Never mind."))
    agentkit.send(chat, "Two.")
    agentkit.take_over(chat, by=clerk)
    during = agentkit.send(chat, "Three.")
    with pytest.raises(Conflict, match="taken over"):
        edit(during)

    agentkit.hand_back(chat, by=clerk)
    for turn in (before, never_began, during):
        with pytest.raises(Conflict) as caught:
            edit(turn)
        assert caught.value.code == "taken_over"
    assert edit(agentkit.send(chat, "Four.")).status == "completed"
