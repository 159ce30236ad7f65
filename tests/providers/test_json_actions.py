import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentkit
from agentkit import tool
from agentkit.providers.json_actions import parse_action


@tool(effect="read")
def add(a: int, b: int) -> int:
    """Add."""
    return a + b


@pytest.mark.parametrize(
    "wrapping", ["%s", "```json\n%s\n```", "Sure {ok} [1]! %s Hope that helps.", '<think>{"final": "no"}</think>%s']
)
def test_actions_give_the_same_rows_as_native_calls(agent, model, wrapping):
    action = {"thought": "I must add.", "tool": "add", "arguments": {"a": 1, "b": 2}}
    model.will(wrapping % json.dumps(action), wrapping % '{"final": "It is\n3."}')
    turn = agentkit.run(agent(add, tool_calling="json"), "1+2?")
    assert [(m.kind, m.text) for m in turn.messages.all()] == [
        ("text", "1+2?"),
        ("tool_call", ""),
        ("tool_result", "3"),
        ("text", "It is\n3."),
    ]
    last = model.prompts[1]
    assert "tools" not in last.body
    assert '"name":"add"' in last.system
    assert json.loads(last.items[1][1]) == action
    assert last.items[2] == ("user", "Result of add: 3")


def test_an_unreadable_action_is_sent_back_a_bounded_number_of_times(agent, model):
    bot = agent(add, tool_calling="json")
    model.will("I'd add them.", '{"final": "3"}')
    assert agentkit.run(bot, "1+2?").output_text == "3"
    assert model.prompts[1].items[1] == ("assistant", "I'd add them.")
    assert "not a readable action" in model.prompts[1].items[2][1]

    model.default = '{"tool": "add", "arguments": {"a": {"final": "x"}'
    turn = agentkit.run(bot, "1+2?")
    assert turn.error["code"] == "unreadable_action"
    assert turn.model_calls.count() == 3
    assert turn.tool_executions.count() == 0


@given(st.text('{}[]":,\\ final tool arguments 1 NaN\x00\n') | st.text())
def test_any_text_is_an_action_or_a_value_error(text):
    with suppress(ValueError):
        assert parse_action(text)[-1]["type"] in ("text", "tool_call")


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="{[<")),
    st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1),
)
def test_prose_around_an_action_changes_nothing(prose, answer):
    assert parse_action(f"{prose}{json.dumps({'final': answer})}{prose}") == [{"type": "text", "text": answer}]
