import json
from itertools import pairwise, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentkit
from agentkit import tool
from agentkit.blocks import text_block
from agentkit.providers import Protocol
from agentkit.providers.sse import EventParser
from tests.support.helpers import at_commit, drain, fresh, recover, statuses
from tests.support.provider import Call, Raw, Reply, call

ALIASES = ["chat", "responses", "claude"]


@tool(effect="read")
def echo(text: str = "") -> str:
    return text


@pytest.fixture(params=[(alias, stream) for alias in ALIASES for stream in (True, False)], ids=str)
def bot(request, agent, model, configure):
    alias, stream = request.param
    configure(PROVIDERS=model.settings(STREAM=stream))
    return agent(echo, model=f"{alias}:m", instructions="Be kind.")


def chat_reply(**message):
    return Raw(200, {"choices": [{"message": message}]})


def chat_stream(*deltas):
    return Raw(200, "".join(f"data: {json.dumps({'choices': [{'delta': d}]})}\n\n" for d in deltas) + "data: [DONE]")


def test_parallel_calls_and_an_answer(bot, model):
    model.will(Reply(["Let me ", "see."], [call("echo", text="a"), call("echo", text="")]), Reply(["A\u2028", "é"]))
    turn = agentkit.run(bot, "hi")
    assert turn.status == "completed"
    assert turn.output_text == "A\u2028é"
    assert turn.usage["input_tokens"] == 20
    assert model.prompts[1].system == "Be kind."
    assert model.prompts[1].results == ["a", "(no output)"]
    assert [each.finish_reason for each in turn.model_calls.all()] == ["tool_calls", "stop"]


@pytest.mark.parametrize(
    ("reply", "codes"),
    [
        (Reply(["Half an"], finish="length"), ["reply_truncated"]),
        (Reply(["I won't."], finish="refusal"), ["refused"]),
        (Reply(["Som"], finish="filter"), ["content_filter", "refused"]),
        (Reply([]), ["empty_reply"]),
        (Reply([], reasoning="Hmm."), ["empty_reply"]),
    ],
)
def test_an_unfinished_reply_fails_the_turn_and_is_kept(bot, model, configure, reply, codes):
    configure(MODEL_RETRIES=0)
    model.will(reply)
    turn = agentkit.run(bot, "hi")
    assert turn.status == "failed"
    assert turn.output_text == reply.text
    assert turn.usage["output_tokens"] == 5
    assert turn.error["code"] in codes

    agentkit.retry(turn)
    drain()
    assert fresh(turn).output_text == "Done."
    assert model.prompts[1].items == [("user", "hi")]


def test_cut_off_arguments_never_run_and_the_model_is_told(bot, model):
    model.will(Reply(calls=[Call("echo", '{"text": "a')], finish="length"))
    turn = agentkit.run(bot, "hi")
    assert turn.status == "completed"
    assert statuses(turn) == ["failed"]
    assert "cut off" in model.prompts[1].results[0]


def test_a_repeated_or_empty_call_id_still_pairs_each_result_with_its_call(bot, model):
    model.will(call("echo", text="one"), "ok", [call("echo", text="two"), Call("echo", '{"text": "three"}', id="")])
    agentkit.run(agentkit.run(bot, "hi").conversation, "again")
    assert model.prompts[-1].texts("result") == ["one", "two", "three"]


def test_each_prompt_only_extends_the_one_before(bot, model, configure):
    configure(TIME_SLICE=0)  # so that every step is read back from the database
    model.will(Reply(calls=[Call("echo", '{"z": 1.0, "a": 1e2}')], reasoning="Hmm."), call("echo"), "ok")
    agentkit.run(agentkit.run(bot, "hi").conversation, "again")
    mark = ', "cache_control": {"type": "ephemeral"}'
    bodies = [json.dumps(p.body.get("messages") or p.body["input"]).replace(mark, "")[:-1] for p in model.prompts]
    assert len(bodies) == 4
    assert all(later.startswith(earlier) for earlier, later in pairwise(bodies))


@pytest.mark.parametrize("first", ALIASES)
@pytest.mark.parametrize("second", ALIASES)
def test_reasoning_survives_a_crash_and_goes_back_only_to_its_provider(first, second, agent, model, chat):
    agent(echo)
    model.will(Reply(calls=[call("echo")], reasoning="THOUGHT"))
    agentkit.send(chat, "hi", model=f"{first}:m")
    with at_commit(3, "crash-after") as crashed:
        drain()
    recover()
    assert crashed
    assert "THOUGHT" in json.dumps(model.prompts[1].body)
    assert ("SEALED" in json.dumps(model.prompts[1].body)) == (first != "chat")

    assert agentkit.run(chat, "again", model=f"{second}:m").status == "completed"
    assert ("THOUGHT" in json.dumps(model.prompts[2].body)) == (first == second)


def test_signed_thinking_is_dropped_once_its_prefix_has_changed(agent, model):
    model.will(Reply(["ok"], reasoning="THOUGHT"))
    turn = agentkit.run(agent(model="claude:m", instructions="One."), "hi")
    agent(model="claude:m", instructions="Two.")
    agentkit.run(turn.conversation, "again")
    assert "SEALED" not in json.dumps(model.prompts[1].body)


@pytest.mark.parametrize(("before", "after"), list(permutations(ALIASES, 2)))
def test_reasoning_state_is_not_sent_by_another_protocol_under_the_same_alias(model, configure, before, after):
    providers = model.settings()
    configure(PROVIDERS={"fake": providers[before]})
    model.will(Reply(["ok"], reasoning="THOUGHT"))
    turn = agentkit.run("bot", "hi")
    configure(PROVIDERS={"fake": providers[after]})
    assert agentkit.run(turn.conversation, "again").status == "completed"
    assert "THOUGHT" not in json.dumps(model.prompts[1].body)
    assert "SEALED" not in json.dumps(model.prompts[1].body)


def test_opaque_state_goes_back_unchanged(agent, model, configure):
    configure(TIME_SLICE=0)
    details = [{"type": "reasoning.encrypted", "z": 1.0, "data": "x\u0000"}]
    signed = {"id": "", "function": {"name": "echo"}, "extra_content": {"google": {"thought_signature": "SIG"}}}
    model.will(chat_reply(reasoning_details=details, tool_calls=[signed]))
    agentkit.run(agent(echo), "hi")
    sent = model.prompts[1].body["messages"][1]
    assert json.dumps(sent["reasoning_details"]) == json.dumps(details)
    assert sent["tool_calls"][0]["extra_content"] == signed["extra_content"]


def test_streamed_reasoning_details_are_joined(model):
    fragments = [{"text": "a", "signature": ""}, {"text": "b"}, {"signature": "SIG"}]
    deltas = [{"reasoning_details": [{"type": "reasoning.text", "index": 0, **each}]} for each in fragments]
    model.will(chat_stream(*deltas, {"content": "ok"}))
    agentkit.run(agentkit.run("bot", "hi").conversation, "again")
    joined = [{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "SIG"}]
    assert model.prompts[1].body["messages"][1]["reasoning_details"] == joined


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_streamed_calls_with_no_useful_index_or_id_stay_apart(agent, model, index):
    calls = [{**index, "id": "", "function": {"name": "echo", "arguments": f'{{"text": "{t}"}}'}} for t in "ab"]
    model.will(chat_stream(*({"tool_calls": [each]} for each in calls)))
    agentkit.run(agent(echo), "hi")
    assert model.prompts[1].results == ["a", "b"]


def test_falling_back_to_anthropic_in_mid_turn_switches_manual_thinking_off(agent, model):
    thinking = {"claude": {"thinking": {"type": "enabled", "budget_tokens": 1024}}, "temperature": 1}
    model.will(call("echo"), Raw(401))
    turn = agentkit.run(agent(echo, fallback_models=["claude:m"], model_settings=thinking), "hi")
    agentkit.run(turn.conversation, "again", model="claude:m")
    assert [("thinking" in p.body, p.body["temperature"]) for p in model.prompts] == [(False, 1)] * 3 + [(True, 1)]


def test_anthropic_caching_is_on_by_default(agent, model):
    agentkit.run(agent(model="claude:m", instructions="Be kind."), "hi")
    body = model.prompts[0].body
    assert (
        body["system"][0]["cache_control"]
        == body["messages"][0]["content"][0]["cache_control"]
        == {"type": "ephemeral"}
    )


def test_connections_are_reused(agent, model):
    model.will(call("echo"), call("echo"), call("echo"))
    agentkit.run(agent(echo), "hi")
    assert len(model.prompts) == 4
    assert model.connections <= 1


class Shouting(Protocol):
    path = "/chat/completions"

    def render_request(self, request):
        return {"messages": [{"role": "user", "content": request.messages[-1].blocks[0]["text"].upper()}]}

    def parse_body(self, body):
        self.reply.blocks = [text_block(body["choices"][0]["message"]["content"].upper())]


def test_a_project_can_add_a_protocol(agent, model, configure):
    configure(PROVIDERS={"own": {"PROTOCOL": f"{__name__}.Shouting", "BASE_URL": model.url}})
    assert agentkit.run(agent(model="own:m"), "hi").output_text == "DONE."
    assert model.prompts[0].items == [("user", "HI")]


def parse_events(chunks):
    parser = EventParser()
    return [*(event for chunk in chunks for event in parser.feed(chunk)), *parser.finish()]


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\n"))),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.data(),
)
def test_events_are_read_the_same_however_the_bytes_are_split(texts, newline, data):
    stream = "".join(f": note{newline}event: e{newline}data: {text}{newline * 2}" for text in texts).encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)))))
    chunks = [stream[start:end] for start, end in zip([0, *cuts], [*cuts, len(stream)], strict=True)]
    assert parse_events(chunks) == [("e", text) for text in texts]


@given(st.lists(st.binary() | st.sampled_from([b"data:", b"\n", b"\r", b"event:"])))
def test_any_bytes_give_the_same_events_whole_or_in_pieces(chunks):
    assert parse_events(chunks) == parse_events([b"".join(chunks)])
