"""Why a reply ended."""

import pytest

import agentkit
from agentkit import tool
from tests.support.provider import Call, Raw, Reply, call

ALIASES = ["chat", "responses", "claude"]


@tool(effect="read")
def one(text: str = "") -> int:
    return 1


@pytest.fixture(autouse=True)
def _no_retries(configure):
    configure(MODEL_RETRIES=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reason", "finish"),
    [
        *[(reason, "stop") for reason in ("eos", "eos_token", "end_turn", "STOP", "stop_sequence", "COMPLETE", "null")],
        ("MAX_TOKENS", "length"),
        ("model_length", "length"),
        ("SAFETY", "content_filter"),
        ("RECITATION", "content_filter"),
        ("content_filter: OTHER", "content_filter"),
        ("guardrail_intervened", "content_filter"),
    ],
)
def test_other_servers_words_are_known(model, reason, finish):
    model.will(Reply(["Yes"], reason=reason))
    turn = agentkit.run("bot", "hi")
    assert turn.model_calls.first().finish_reason == finish
    assert (turn.status == "completed") == (finish == "stop")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("alias", "reason", "code"),
    [
        ("chat", "function_call_filter: MALFORMED_FUNCTION_CALL", "malformed_reply"),
        ("chat", "MALFORMED_FUNCTION_CALL", "malformed_reply"),
        ("claude", "schema_enforcement_failed", "malformed_reply"),
        ("chat", "insufficient_system_resource", "provider_unavailable"),
    ],
)
def test_a_failed_reply_runs_nothing_and_is_billed(agent, model, alias, reason, code):
    model.will(Reply(calls=[call("one")], reason=reason))
    turn = agentkit.run(agent(one, model=f"{alias}:m", fallback_models=["fake:other"]), "hi")
    failed = turn.model_calls.first()
    assert failed.error["code"] == code
    assert failed.input_tokens == 10
    assert failed.output_tokens == 5
    assert turn.output_text == "Done."
    assert turn.tool_executions.count() == 0


@pytest.mark.slow
@pytest.mark.parametrize("reason", ["MALFORMED_FUNCTION_CALL", "insufficient_system_resource", "odd"])
def test_such_a_reply_is_asked_for_again(model, configure, reason):
    configure(MODEL_RETRIES=1)
    model.will(Reply(["Half"], reason=reason))
    assert agentkit.run("bot", "hi").output_text == "Done."


@pytest.mark.parametrize("stream", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("alias", ALIASES)
def test_prose_that_ends_for_an_unknown_reason_is_no_answer(agent, model, configure, alias, stream):
    configure(PROVIDERS=model.settings(STREAM=stream))
    model.will(Reply(["Pay it. But"], reason="preempted"))
    turn = agentkit.run(agent(model=f"{alias}:m"), "hi")
    assert turn.error["code"] == "stream_cut"
    assert turn.output_text == ""
    assert turn.usage["output_tokens"] == 5
    assert "'preempted'" in turn.error_detail


@pytest.mark.slow
@pytest.mark.parametrize("alias", ALIASES)
def test_whole_json_shows_that_a_reply_is_whole(agent, model, alias):
    bot = agent(one, model=f"{alias}:m")
    model.will(Reply(calls=[call("one", text="a")], reason="odd"), Reply(['{"a": 1}'], reason="odd"))
    turn = agentkit.run(bot, "hi")
    assert turn.output_text == '{"a": 1}'
    assert turn.tool_executions.count() == 1

    cut = [call("one"), Call("one", '{"text": "a')]
    model.will(Reply(calls=cut, finish="length" if alias == "claude" else "stop", reason="odd"))
    turn = agentkit.run(bot, "hi")
    assert turn.error["code"] == "stream_cut"
    assert turn.tool_executions.count() == 0


@pytest.mark.slow
def test_a_project_can_vouch_for_its_servers_word(model, configure):
    configure(PROVIDERS=model.settings(QUIRKS=["unknown-finish-is-stop"]))
    model.will(Reply(["Yes"], reason="fertig"))
    assert agentkit.run("bot", "hi").output_text == "Yes"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("choice", "code"),
    [
        ({"finish_reason": "content_filter: PROHIBITED_CONTENT"}, "content_filter"),
        ({"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}, "malformed_reply"),
        ({"finish_reason": "stop", "native_finish_reason": "anything", "message": {"content": "Yes"}}, None),
    ],
)
def test_a_missing_message_and_the_reason_behind_a_gateway_are_read(model, choice, code):
    model.will(Raw(200, {"choices": [choice]}))
    assert (agentkit.run("bot", "hi").error or {}).get("code") == code
