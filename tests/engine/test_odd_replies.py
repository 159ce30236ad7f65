"""A reply with one reasonable reading is read. One with two, or with none, is sent back or asked for again."""

import json

import pytest
from pydantic import BaseModel

import agentkit
from agentkit import ToolError, tool
from tests.support.helpers import assert_sound, at_every_commit, statuses
from tests.support.provider import Call, Raw, Reply, call

pytestmark = pytest.mark.slow

BLANK = Reply([" \n"], reasoning="Hmm.")
YES = '{"refund": true, "why": "it broke"}'
NO = '{"refund": false, "why": "late"}'


class Ruling(BaseModel):
    refund: bool
    why: str


@tool(effect="read")
def look(number: str = "any"):
    return number


@tool(effect="atomic")
def note(fails: bool = False):
    if fails:
        raise ToolError("The notebook is full.")


@pytest.mark.parametrize("alias", ["chat", "responses", "claude"])
@pytest.mark.parametrize("tool_calling", ["native", "json"])
def test_a_blank_reply_is_asked_for_again_and_leaves_only_its_cost(agent, model, alias, tool_calling):
    model.will(BLANK, "Hello." if tool_calling == "native" else '{"final": "Hello."}')
    turn = agentkit.run(agent(model=f"{alias}:m", tool_calling=tool_calling), "hi")
    assert turn.output_text == "Hello."
    assert model.prompts[0].body == model.prompts[1].body
    assert [message.text for message in turn.messages.all()] == ["hi", "Hello."]
    assert turn.steps == 1
    assert turn.usage["output_tokens"] == 10


@pytest.mark.parametrize("bad", [BLANK, "\u200b", Raw(200, {"choices": []}), "<tool_call>{}</tool_call>"])
def test_replies_that_stay_blank_or_malformed_go_to_the_fallback(agent, model, configure, bad):
    configure(MODEL_RETRIES=1, MAX_REPAIRS=1)
    model.will(bad, bad)
    assert agentkit.run(agent(look, fallback_models=["fake:other"]), "hi").output_text == "Done."
    assert [prompt.body["model"] for prompt in model.prompts] == ["m", "m", "other"]


def test_silence_after_an_answer_and_a_write_completes_the_turn(agent, model, chat):
    agent(note)
    model.will(Reply(["I have noted that."], [call("note")]), BLANK)
    turn = agentkit.run(chat, "I am vegan.")
    assert turn.status == "completed"
    assert turn.output_text == "I have noted that."
    assert len(model.prompts) == 2
    assert [message.text for message in turn.messages.filter(role="assistant")] == ["I have noted that."]
    assert agentkit.run(chat, "Thanks.").output_text == "Done."
    assert_sound()


@pytest.mark.parametrize(
    ("said", "calls", "options"),
    [
        ("Let me look.", [call("look")], {}),
        ("Noted. Let me look.", [call("note"), call("look")], {}),
        ("I have noted that.", [call("note", fails=True)], {}),
        ("", [call("note")], {}),
        ("I have noted that.", [call("note")], {"output": Ruling}),
        ("I have noted the SECRET.", [call("note")], {"output_checks": [lambda ctx, text: "SECRET" not in text]}),
    ],
)
def test_silence_after_anything_else_is_no_answer(agent, model, said, calls, options):
    model.will(Reply([said], calls))
    model.default = BLANK
    turn = agentkit.run(agent(look, note, **options), "hi")
    assert turn.error["code"] == "empty_reply"
    assert turn.output_text.strip() == ""
    assert len(model.prompts) == 4


def test_a_crash_at_any_commit_around_a_silence_gives_the_same_answer(agent, model):
    agent(note)
    model.works_through(Reply(["I have noted that."], [call("note")]), BLANK)
    for turn in at_every_commit(lambda: agentkit.send(agentkit.start("bot"), "hi"), "crash-after"):
        assert turn.output_text == "I have noted that."
        assert statuses(turn) == ["completed"]


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>\n{"name": "look", "arguments": {"number": "A1"}}\n</tool_call>',
        'Let me see.\n<tool_call>{"name": "look", "arguments": {}}</tool_call>',
        '```xml\n<tool_call>{"name": "look"}</tool_call>\n```',
        '<function=look>{"number": "A1"}</function>',
        '[TOOL_CALLS][{"name": "look", "arguments": {}}]',
        '<|python_tag|>{"name": "look", "parameters": {}}',
        '<function_calls><invoke name="look"></invoke></function_calls>',
        '{"name": "look", "parameters": {"number": "A1"}}',
        '```json\n[{"name": "look", "arguments": {}}]\n```',
        'Sure.\n<tool_call>{"name": "look", "arguments": {}}</tool_call>\nIt is on its way.',
        '{"name": "look", "arguments": {}}\n</tool_call>',
        '{"tool_calls": [{"type": "function", "function": {"name": "functions.look", "arguments": "{}"}}]}',
        '{"type": "tool_use", "name": "look", "input": {}}',
        '[look(number="A1")]',
        'look{"number": "A1"}',
    ],
)
def test_a_call_written_as_text_is_sent_back(agent, model, text):
    model.will(text, call("look", number="A1"))
    turn = agentkit.run(agent(look), "hi")
    assert turn.output_text == "Done."
    assert statuses(turn) == ["completed"]
    assert "written as text" in model.prompts[1].texts("user")[-1]
    assert not any("look" in message.text for message in turn.messages.filter(internal=False))


@pytest.mark.parametrize(
    "text",
    [
        "Qwen puts a call to look in <tool_call> tags.",
        'It is written so:\n```\n<tool_call>{"name": "look"}</tool_call>\n```',
        '{"name": "Ada", "arguments": ["for", "against"]}',
    ],
)
def test_an_answer_that_only_resembles_a_call_is_an_answer(agent, model, text):
    model.will(text)
    assert agentkit.run(agent(look), "hi").output_text == text


@pytest.mark.parametrize("alias", ["chat", "responses"])
@pytest.mark.parametrize(
    ("arguments", "result"),
    [
        ("null", "any"),
        ("[]", "any"),
        ('""', "any"),
        ('```json\n{"number": "A1"}\n```', "A1"),
        (json.dumps('{"number": "A1"}'), "A1"),
        ('{"number": "A1", "number": "A1"}', "A1"),
    ],
)
def test_arguments_with_one_reading_are_read(agent, model, alias, arguments, result):
    model.will(Call("look", arguments))
    assert agentkit.run(agent(look, model=f"{alias}:m"), "hi").tool_executions.get().result == result


@pytest.mark.parametrize("arguments", ['{"number": "A1", "number": "B2"}', '{"number": "A1"}{"number": "B2"}', '"A1"'])
def test_arguments_with_two_readings_or_none_are_sent_back(agent, model, arguments):
    model.will(Call("look", arguments))
    assert agentkit.run(agent(look), "hi").tool_executions.get().error["code"] == "invalid_arguments"


@pytest.mark.parametrize(
    "text",
    [
        f"<think>Perhaps {YES}. No.</think>{NO}",
        f"Perhaps {YES}. No.</think>{NO}",
        f"Okay.\n<think>Perhaps {YES}. No.</think>\n{NO}",
        f"As [1] and {{}} say: {NO}",
        f'{NO}\nThat is:\n```json\n{{"why": "late", "refund": false}}\n```',
        f'For the order {{"number": "A1", "items": ["a lamp", "a kettle", "a mat"]}}: {NO}',
        json.dumps(NO),
    ],
)
def test_a_typed_answer_with_one_reading_is_read(agent, model, text):
    model.will(Reply([text[:3], text[3:]]))
    assert agentkit.run(agent(output=Ruling), "hi").output_data == {"refund": False, "why": "late"}
    assert len(model.prompts) == 1


@pytest.mark.parametrize(
    "text",
    [
        f"Perhaps {YES}. No: {NO}",
        f"Okay.\n<think>Perhaps {YES}. No.</think>\nNo refund.",
        f"Okay.\n<think>Perhaps {YES}",
        f"Perhaps {YES}. No, </think> it is late.",
        f'Perhaps {YES}. No: {{"refund": false}}',
        f"Perhaps {YES}. No: {{'refund': False, 'why': 'late'}}",
        '{"refund": false, "why": "late", "refund": true}',
    ],
)
def test_a_typed_answer_with_two_readings_is_sent_back(agent, model, text):
    model.will(text, NO)
    assert agentkit.run(agent(output=Ruling), "hi").output_data == {"refund": False, "why": "late"}
    assert len(model.prompts) == 2


def test_of_two_different_actions_neither_is_taken(agent, model):
    model.will('Perhaps {"tool": "note"}. No: {"final": "No."}', '{"final": "No."} {"thought": "so", "final": "No."}')
    turn = agentkit.run(agent(note, tool_calling="json"), "hi")
    assert turn.output_text == "No."
    assert statuses(turn) == []
    assert "more than one action" in model.prompts[1].texts("user")[-1]


class Flags(BaseModel):
    flagged: bool = False


@pytest.mark.parametrize(
    ("output", "text", "meant"),
    [
        (list[str], 'Candidates: ["A1", "B2"]. None qualifies: []', []),
        (list[str], 'Draft: ["A1", "B2"]. Final: ["A1",]', ["A1"]),
        (list[str], '{"ids": None, "rejected": ["A1"]}', []),
        (list[int], "By rule [1], they are []", []),
        (Flags, '{"result": {"flagged": true}}', {"flagged": True}),
    ],
)
def test_a_draft_or_a_scrap_of_the_right_type_is_no_answer(agent, model, output, text, meant):
    model.will(text, json.dumps(meant))
    assert agentkit.run(agent(output=output), "hi").output_data == meant


@pytest.mark.parametrize(
    ("output", "text", "meant"),
    [
        (int, "```json\n42\n```", 42),
        (list[str], 'By rule [1]: ["A1"]', ["A1"]),
        (list[str], '["Models write <think>a</think>."]', ["Models write <think>a</think>."]),
        (list[Flags], 'Here: [{"flagged": true}, {}]', [{"flagged": True}, {"flagged": False}]),
    ],
)
def test_other_types_of_answer_with_one_reading_are_read(agent, model, output, text, meant):
    model.will(text)
    assert agentkit.run(agent(output=output), "hi").output_data == meant


@pytest.mark.parametrize("key", ["args", "parameters", "input"])
def test_an_actions_arguments_are_read_under_their_other_names(agent, model, key):
    model.will(json.dumps({"tool": "look", key: {"number": "A1"}}), '{"final": "No."}')
    assert agentkit.run(agent(look, tool_calling="json"), "hi").tool_executions.get().result == "A1"


@pytest.mark.parametrize(
    "text",
    [
        '{"tool": "note", "fails": true}',
        '{"tool": "note", "arguments": {}, "final": "I will not."}',
        '{"tool": "note"} Wait, no. {"final": "A 55" TV is not noted."}',
        'Okay. <think>Perhaps {"tool": "note"}</think> No.',
    ],
)
def test_an_action_that_may_mean_something_else_runs_no_tool(agent, model, text):
    model.will(text, '{"final": "No."}')
    turn = agentkit.run(agent(note, tool_calling="json"), "hi")
    assert turn.output_text == "No."
    assert statuses(turn) == []
