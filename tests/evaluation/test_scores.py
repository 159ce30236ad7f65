import json
from decimal import Decimal

import pytest

from agentkit import evaluation
from agentkit.evaluation import Score, judge, replay
from agentkit.exceptions import InvalidInput
from tests.evaluation.conftest import TOOLS, breaks, is_short, only
from tests.project import hooks
from tests.support.helpers import drain
from tests.support.provider import Raw, Reply, call

YES = '{"reason": "It says please.", "passed": true}'


def test_a_scorer_that_raises_or_gives_no_score_spoils_only_its_own(stored):
    scorers = {
        "breaks": breaks,
        "words": lambda original, replayed: "good",
        "nan": lambda original, replayed: float("nan"),
        "short": is_short,
        "price": lambda original, replayed: Decimal("1.5"),
        "unknown": lambda original, replayed: None,
        "noted": lambda original, replayed: Score(3, f"{original.output_text}\0 then {replayed.output_text}"),
    }
    result = only(replay(stored("Hello."), scorers=scorers))

    assert result.scores == {
        **dict.fromkeys(["breaks", "words", "nan", "unknown"]),
        "short": True,
        "price": 1.5,
        "noted": 3,
    }
    assert result.score_notes["breaks"] == {"error": "RuntimeError: no good"}
    assert "must be True, False, a number or None" in result.score_notes["words"]["error"]
    assert "error" in result.score_notes["nan"]
    assert "unknown" not in result.score_notes
    assert result.score_notes["noted"]["reason"].endswith("then Done.")


def test_a_scorer_runs_in_the_turns_context(stored, configure):
    configure(TURN_CONTEXT="tests.project.hooks.enter_tenant")
    original = stored("Hello.")
    result = only(replay(original, scorers={"in": lambda original, replayed: hasattr(hooks.entered, "tenant")}))
    assert result.scores == {"in": True}


def test_the_shipped_scorers_compare_calls_cost_and_time(stored, model, configure):
    configure(PRICES={"fake:m": {"input": "1000", "output": "1000"}})
    original = stored(call("read"), "Hello.")
    original.model_calls.update(latency_ms=30_000)
    scorers = [evaluation.same_calls, evaluation.cost_change, evaluation.time_change]

    model.will(Reply(["Hi."], usage=(10, 2)))
    scores = only(replay(original, scorers=scorers, max_cost=100)).scores
    assert scores["same_calls"] is False
    assert scores["cost_change"] == pytest.approx(0.012 - 0.03)
    assert -60 <= scores["time_change"] < -30

    model.will(Raw(400, {"error": {"message": "No."}}))
    failed = only(replay(original, scorers=scorers, max_cost=100))
    assert failed.scores == {"same_calls": False, "cost_change": None, "time_change": None}


@pytest.mark.parametrize("wait", [True, False])
def test_a_judge_reads_both_turns_and_its_score_is_a_models(stored, model, wait):
    stored("Earlier answer.", said="earlier question")
    original = stored(call("read", note="a"), "Old answer.", said="the question")

    model.will("New answer.", YES)
    run = replay(original, scorers=[judge("Is it polite?", model="chat:wise", name="polite")], wait=wait)
    drain()

    case = json.loads(model.prompts[-1].texts("user")[-1])
    assert case["question"] == "Is it polite?"
    assert case["earlier"] == [{"user": "earlier question"}, {"assistant": "Earlier answer."}]
    assert case["original"]["answer"] == "Old answer."
    assert "read a #1" in str(case["original"]["steps"])
    assert case["replayed"] == {"request": "the question", "steps": [], "answer": "New answer."}
    assert only(run).scores == {"polite": True}
    assert only(run).score_notes == {"polite": {"reason": "It says please.", "model": "chat:wise"}}
    assert run.totals()["calls"] == 2


def test_a_judges_request_goes_through_the_agents_middleware(agent, stored, model):
    def mask(ctx, request, get_reply):
        for block in (block for message in request.messages for block in message.blocks):
            block["text"] = block["text"].replace("4111", "####")
        return get_reply(request)

    agent(*TOOLS, middleware=[mask])
    original = stored("Hello.", said="card 4111")
    model.will("Hi.", YES)

    assert only(replay(original, scorers=[judge("Polite?")])).scores == {"judge": True}
    assert not any("4111" in str(prompt.body) for prompt in model.prompts)


def test_a_judge_that_cannot_answer_spoils_its_score_and_none_is_asked_about_a_failure(stored, model):
    original = stored("Hello.")
    refusal = Raw(400, {"error": {"message": "No."}})

    model.will("Hi.", refusal)
    assert only(replay(original, scorers=[judge("Polite?"), is_short])).scores == {"judge": None, "is_short": True}
    model.will(refusal)
    run = replay(original, scorers=[judge("Polite?")])
    assert only(run).scores == {"judge": False}
    assert run.totals()["calls"] == 1


@pytest.mark.parametrize("arguments", [{"question": " "}, {"model": "gpt"}, {"name": "a b"}, {"question": None}])
def test_a_bad_judge_is_refused_as_it_is_made(arguments):
    with pytest.raises(InvalidInput):
        judge(**{"question": "Polite?", **arguments})
