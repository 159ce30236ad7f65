"""The whole path with nothing faked. TEST_MODEL_URL must speak all three protocols, as llama.cpp does."""

import os

import pytest

import agentkit
from agentkit import evaluation
from agentkit.models import Turn
from tests.support.turns import ended

pytestmark = pytest.mark.skipif(not os.environ.get("TEST_MODEL_URL"), reason="needs TEST_MODEL_URL")


@pytest.mark.timeout(300)
@pytest.mark.parametrize("protocol", ["openai-chat", "openai-responses", "anthropic"])
def test_a_real_model_calls_the_tool_and_answers_from_its_result(start_worker, configure, api, protocol):
    provider = {"PROTOCOL": protocol, "BASE_URL": os.environ["TEST_MODEL_URL"]}
    configure(PROVIDERS={"local": provider}, DEFAULT_MODEL=f"local:{os.environ.get('TEST_MODEL_NAME', 'smol')}")
    start_worker(slots=1)
    conversation = api.post("/api/conversations/", {"agent": "real"}).json()

    response = api.post(f"/api/conversations/{conversation['id']}/turns/", {"input": "Where is my order A100?"})

    assert response.status_code == 202
    turn = ended(Turn.objects.get(pk=response.json()["id"]), seconds=240)
    assert turn.status == "completed", turn.error_detail
    execution = turn.tool_executions.first()
    assert execution, f"It answered without the tool: {turn.output_text}"
    assert execution.tool_name == "find_order"
    assert execution.arguments == {"number": "A100"}
    assert execution.status == "completed"
    assert "Friday" in api.get(f"/api/turns/{turn.pk}/").json()["output_text"]


@pytest.mark.timeout(600)
def test_a_real_models_turns_are_replayed_with_the_same_calls(configure):
    provider = {"BASE_URL": os.environ["TEST_MODEL_URL"]}
    configure(PROVIDERS={"local": provider}, DEFAULT_MODEL=f"local:{os.environ.get('TEST_MODEL_NAME', 'smol')}")
    turns = [agentkit.run("real", f"Where is my order {number}?").raise_for_status() for number in ("A100", "B7")]

    run = evaluation.replay(turns)

    assert [result.same_calls for result in run.results.all()] == [True, True]
    assert [answer["how"] for result in run.results.all() for answer in result.calls.values()] == ["recorded"] * 2
