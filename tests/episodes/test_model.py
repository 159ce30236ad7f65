"""The loopback model must notice any change to a prompt. The conversation here is invented."""

from copy import deepcopy

import pytest

from tests.episodes.model import RecordedModel
from tests.episodes.recordings import CLOSING_LINE, Episode
from tests.support.wire import Prompt


def exchange(call_id, name, result):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": '{"n":1}'}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


OPENING = [
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "content": "Yes?"},
    {"role": "user", "content": "Count. "},
]
RECORDED = [*OPENING, *exchange("a", "count", "one"), *exchange("a", "ponder", "")]
SENT = [
    {"role": "system", "content": "Be brief."},
    *OPENING,
    *exchange("a", "count", "one"),
    *exchange("b", "ponder", "(no output)"),
]


@pytest.fixture
def recorded_model():
    return RecordedModel([Episode("1", RECORDED)], "Be brief.")


def ask(recorded_model, messages):
    return recorded_model.reply(Prompt("chat", {"model": "1", "messages": messages}, {}, ""))


def test_a_new_id_for_a_reused_one_and_words_for_an_empty_result_are_allowed(recorded_model):
    assert ask(recorded_model, SENT).text == CLOSING_LINE
    assert recorded_model.mismatches == []


@pytest.mark.parametrize(
    ("place", "replacement"),
    [
        pytest.param(slice(0, 1), [{"role": "system", "content": "Be long."}], id="the system message"),
        pytest.param(slice(2, 3), [{"role": "user", "content": "Yes?"}], id="a role"),
        pytest.param(slice(3, 4), [{"role": "user", "content": "Count."}], id="white space"),
        pytest.param(slice(4, 6), exchange("a", "add", "one"), id="a call's name"),
        pytest.param(slice(4, 6), exchange("a", "count", "two"), id="a result"),
        pytest.param(slice(4, 6), exchange("a", "count", "(no output)"), id="a result that was not empty"),
        pytest.param(slice(4, 6), exchange("c", "count", "one"), id="an id that was not reused"),
        pytest.param(slice(4, 6), [], id="a missing call"),
        pytest.param(slice(8, 8), [{"role": "user", "content": "More."}], id="an extra message"),
    ],
)
def test_any_other_difference_is_reported(recorded_model, place, replacement):
    messages = list(SENT)
    messages[place] = replacement
    assert ask(recorded_model, messages).status == 400
    assert len(recorded_model.mismatches) == 1


def test_arguments_must_be_as_the_model_wrote_them(recorded_model):
    messages = deepcopy(SENT)
    messages[4]["tool_calls"][0]["function"]["arguments"] = '{"n": 1}'
    assert ask(recorded_model, messages).status == 400


def test_a_new_id_must_stay_the_same_in_later_prompts(recorded_model):
    ask(recorded_model, SENT)
    assert ask(recorded_model, [*SENT[:6], *exchange("c", "ponder", "(no output)")]).status == 400
