"""Reasoning that arrives inside a reply's text."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

import agentkit
from agentkit.blocks import reasoning_of, text_block, text_of
from agentkit.providers.think_tags import Splitter, separate
from agentkit.streaming import bus
from agentkit.testing import ScriptedModel
from tests.support.provider import Reply

DRAFT = 'Perhaps {"refund": true, "why": "it broke"}. No.'
ANSWER = '{"refund": false, "why": "late"}'


class Ruling(BaseModel):
    refund: bool
    why: str


def split(text):
    blocks = separate([text_block(text)])
    return reasoning_of(blocks), text_of(blocks)


def streamed(pieces):
    splitter = Splitter()
    sent = [each for piece in pieces for each in splitter.feed(piece)] + list(splitter.finish())
    return tuple("".join(text for each, text in sent if each == channel) for channel in ("reasoning", "text"))


@pytest.mark.parametrize("alias", ["chat", "responses", "claude"])
def test_a_draft_is_neither_the_answer_nor_streamed_as_it(agent, model, monkeypatch, alias):
    live = {"text": "", "reasoning": ""}
    monkeypatch.setattr(bus, "publish", lambda _, delta: live.update({delta[1]: live[delta[1]] + delta[3]}))
    monkeypatch.setattr(bus, "notify_after_commit", lambda _: None)
    model.will(Reply(["\n<th", "ink>", DRAFT, "</", "think", ">\n\n", ANSWER]))
    turn = agentkit.run(agent(model=f"{alias}:m", output=Ruling), "hi")
    assert turn.output_data == {"refund": False, "why": "late"}
    assert reasoning_of(turn.messages.get(role="assistant").content) == DRAFT
    assert live == {"text": ANSWER, "reasoning": DRAFT}


def test_an_in_process_models_draft_is_no_answer_either():
    with ScriptedModel(f"{DRAFT}</think>{ANSWER}"):
        assert agentkit.run("bot", "hi").output_text == ANSWER


@pytest.mark.slow
def test_what_a_provider_wants_back_is_kept_and_the_draft_is_not_sent(agent, model):
    model.will(Reply(["<think>DRAFT</think>Yes"], reasoning="Hmm."))
    agentkit.run(agentkit.run(agent(model="responses:m"), "hi").conversation, "again")
    _, reasoning, message, _ = model.prompts[1].body["input"]
    assert reasoning["encrypted_content"] == "SEALED"
    assert message["id"] == "msg_1"
    assert message["content"][0]["text"] == "Yes"
    assert "DRAFT" not in json.dumps(model.prompts[1].body)


def test_leading_reasoning_is_set_apart():
    cases = {
        "<thinking>a</thinking> b": ("a", "b"),
        "<THINK>a</Think>b": ("a", "b"),
        "[THINK]a[/THINK]b": ("a", "b"),
        "<think>\n\n</think>\n\nb": ("", "b"),
        "<think>a</think>\n<think>b</think>c": ("ab", "c"),
        "<think>never closed</thi": ("never closed</thi", ""),
        "<think>a</think>Write <think>b</think>.": ("a", "Write <think>b</think>."),
        "draft</think>answer": ("draft", "answer"),
        "So: no.\n</think>\n\nNo.": ("So: no.", "No."),
        "They ask about `</think>`.\n</think>\nIt ends it.": ("They ask about `</think>`.", "It ends it."),
        'maybe {"a": 1} or not </think> {"a": 2}': ('maybe {"a": 1} or not', '{"a": 2}'),
        'A 55" TV.</think>No.': ('A 55" TV.', "No."),
        "They typed don`t.</think>No.": ("They typed don`t.", "No."),
        "My answer:\n</think>\n\nNo.": ("My answer:", "No."),
        "<think>a</think>b\n</think>\n\nc": ("a\nb", "c"),
        "draft[/THINK]answer": ("draft", "answer"),
        "<|channel>thought\na<channel|>b": ("a", "b"),
        "<|START_THINKING|>a<|END_THINKING|>b": ("a", "b"),
        "<|channel|>analysis<|message|>a<|channel|>final<|message|>b": ("a", "b"),
        "Only a draft.</think>": ("Only a draft.", ""),
    }
    assert {text: split(text) for text in cases} == cases


def test_an_answer_that_speaks_of_the_tags_is_left_whole():
    answers = [
        "  <b>bold</b>",
        "<thinker> is no tag",
        "<thi",
        "Models write <think>a draft</think> first.",
        'Here: <reasoning lang="en">a</reasoning>b',
        "Here: <think id=1>a</think>b",
        "The tag </think> ends the reasoning.",
        "It ends with </think>",
        "</think> is the closing tag.",
        "Close it with `</think>` and go on.",
        "Close it (</think>) and go on.",
        "It is '</think>' there.",
        "Like this:\n```\ndraft\n</think>\n```",
        "The tag is:\n</think>",
        '{"tag": "a</think>{b}"}',
    ]
    assert [split(text) for text in answers] == [("", text) for text in answers]


def test_tags_may_span_blocks():
    blocks = [text_block("<think>a"), {**text_block("b</think>c"), "state": "{}"}, text_block("d")]
    assert separate(blocks) == [
        {"type": "reasoning", "text": "ab"},
        {**text_block("c"), "state": "{}"},
        text_block("d"),
    ]


def test_an_answer_is_passed_on_at_once():
    assert list(Splitter().feed("H")) == [("text", "H")]
    assert list(Splitter().feed("<think>a <")) == [("reasoning", "a ")]


@pytest.mark.slow
@given(st.lists(st.sampled_from(["<think>", "</think>", "<thinking>", "</THINKING>", "<", "</t", " ", "\n", "a", "İ"])))
def test_a_stream_is_read_the_same_however_it_is_split(parts):
    text = "".join(parts)
    assert streamed(text) == streamed(parts) == streamed([text])


@pytest.mark.slow
def test_time_grows_no_faster_than_the_reply():
    began = time.process_time()
    assert streamed([" "] * 50_000 + ["<think>"] + ["<"] * 50_000) == ("<" * 50_000, "")
    assert split("<think>a</think>" * 50_000) == ("a" * 50_000, "")
    assert split("a </think> " * 50_000)[0] == ""
    assert time.process_time() - began < 5
