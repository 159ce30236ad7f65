import json
from dataclasses import dataclass

import pytest

import agentkit
from agentkit import Approval, testing, tool
from agentkit.exceptions import InvalidInput
from agentkit.reasoning import Planning
from tests.evaluation.conftest import TOOLS, acting, ran
from tests.project.desk.models import Effect
from tests.support.helpers import empty_tables
from tests.support.provider import Reply, call


def as_in_a_test(turn, model):
    """Through a file, to an empty database with no model."""
    captured = json.loads(json.dumps(testing.capture(turn)))
    empty_tables()
    model.prompts.clear()
    return captured


@pytest.fixture
def captured(stored, model):
    looking = Reply(["Let me look."], [call("read", note="a")])
    return as_in_a_test(stored(looking, [call("refund", amount=5), call("later")], "Refunded.", "Told."), model)


def test_a_captured_turn_plays_back_with_no_model_no_data_and_no_tool(captured, model):
    turn = testing.assert_plays_back(captured)

    assert turn.output_text == "Refunded."
    testing.assert_called(turn, "refund", amount=5)
    assert model.prompts == []
    assert ran == []


def with_refund(refund):
    return [refund, *(each for each in TOOLS if each.name != "refund")]


def renamed_parameter(cents: int) -> str:
    return ""


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tools": TOOLS[1:]}, "Now it gives the error unknown_tool"),
        ({"tools": with_refund(acting("refund", "atomic"))}, "Call 2, refund, no longer needs approval"),
        ({"tools": with_refund(tool(renamed_parameter, name="refund"))}, "the error invalid_arguments"),
        ({"tools": [acting("read", "read", approval=Approval()), *TOOLS[1:]]}, "read, now needs approval"),
        ({"output_checks": [lambda ctx, answer: "Refunded" not in answer]}, "asked the model more often"),
        ({"input_checks": [lambda ctx, text: False]}, "input_rejected"),
        ({"budget": agentkit.Budget(steps=2)}, "budget_steps"),
    ],
)
def test_it_fails_when_the_agent_no_longer_takes_the_turn(agent, captured, options, words):
    agent(**{"tools": TOOLS, **options})
    with pytest.raises(AssertionError, match=words):
        testing.assert_plays_back(captured)


def test_a_live_tool_runs_and_must_give_what_it_gave(captured):
    testing.assert_plays_back(captured, live=["read", "refund"])
    assert Effect.objects.count() == 1

    with pytest.raises(AssertionError, match=r'Call 1, read, gave "read a #1"\. Now it gives "read a #3"'):
        testing.assert_plays_back(captured, live=["read"])
    with pytest.raises(InvalidInput, match="Did you mean 'refund'"):
        testing.assert_plays_back(captured, live=["refnud"])


@dataclass
class Total:
    amount: int


def test_repairs_typed_answers_json_actions_plans_and_sub_agents_play_back(agent, stored, model):
    agent(tool_calling="json", output=Total, toolkits=[Planning()], sub_agents=[agent(name="clerk")])
    actions = [{"tool": "clerk", "arguments": {"task": "Add."}}, {"final": "five"}, {"final": {"amount": 5}}]
    delegate, wrong, right = map(json.dumps, actions)
    captured = as_in_a_test(stored('{"steps": ["Add"]}', "Hmm.", delegate, "5", wrong, right), model)

    assert testing.assert_plays_back(captured).output_data == {"amount": 5}


def test_only_a_completed_turn_can_be_captured_and_only_that_played_back(chat):
    with pytest.raises(InvalidInput, match="can't be captured"):
        testing.capture(agentkit.send(chat, "hi"))
    with pytest.raises(InvalidInput, match="not what capture"):
        testing.assert_plays_back("turn.json")


def test_a_call_whose_preview_failed_plays_back(agent, stored, model):
    agent(acting("refund", "atomic", approval=Approval(preview=True)))
    captured = as_in_a_test(stored(call("refund", note="refuse"), "It can't be done."), model)
    assert testing.assert_plays_back(captured).output_text == "It can't be done."
