"""A summary is made only when it makes room, from all that it stands for, and is used only if it is whole."""

import json
import re

import pytest
from django.core.files.base import ContentFile

import agentkit
from agentkit import tool
from agentkit.engine.prompt import assembly
from tests.support.helpers import assert_sound, at_every_commit
from tests.support.provider import Raw, Reply, call
from tests.support.summaries import fill, is_summarising, model_with_window

pytestmark = pytest.mark.slow

UNUSABLE = {
    "cut": Reply(["HALF a summ"], finish="length"),
    "blank": Reply([]),
    "refused": Reply(["HALF a summ"], finish="refusal"),
    "flagged": Raw(400, {"error": {"code": "content_filter"}}),
    "longer": "HALF " * 5000,
}


def summariser_gives(model, reply):
    model.default = lambda prompt: reply if is_summarising(prompt) else "Done."


def lines(count):
    return "".join(f"строка {number};\n" for number in range(count))


def numbers_in(texts):
    """Parts are read one after another, so a line may lie across two."""
    read = "".join(re.findall(r"<file [^>]*>\n(.*?)\n</file>", "".join(texts), re.DOTALL))
    return [int(number) for number in re.findall(r"строка (\d+);", read)]


def test_no_summary_is_paid_for_when_the_instructions_fill_the_window(agent, model):
    steps = iter([call("peek")] * 10)
    made = model_with_window(model, 10**6, lambda prompt: next(steps, "ok"))
    bot = agent(tool(lambda: "small", name="peek", effect="read"), instructions="x" * 13_000, context_window=4000)
    assert agentkit.run(bot, "hi").output_text == "ok"
    assert made == []


def test_a_history_is_still_summarised_behind_long_instructions(agent, model, chat):
    agent(instructions="x" * 13_000, context_window=4000)
    made = model_with_window(model, 10**6, lambda prompt: "ok")
    fill(chat, 100)
    agentkit.run(chat, "hi").raise_for_status()
    assert len(made) == 1


def test_a_real_overflow_behind_long_instructions_is_mended_with_few_summaries(agent, model, chat):
    agent(instructions="x" * 13_000, context_window=4000)
    made = model_with_window(model, 15_000, lambda prompt: "ok")
    fill(chat, 30)
    assert agentkit.run(chat, "hi").status == "completed"
    assert len(made) == 1


@pytest.mark.parametrize("reply", [*UNUSABLE.values(), Raw(400, "No such parameter.")], ids=[*UNUSABLE, "rejected"])
def test_without_a_whole_summary_the_turn_goes_on_while_its_prompt_fits(agent, model, chat, reply):
    agent(tool(lambda: "small", name="peek"), context_window=3000)
    steps = iter([call("peek")])
    model.default = lambda prompt: reply if is_summarising(prompt) else next(steps, "ok")
    fill(chat, 85)
    assert agentkit.run(chat, "hi").output_text == "ok"
    assert not chat.messages.filter(kind="summary").exists()
    assert 1 <= sum(map(is_summarising, model.prompts)) <= 3
    assert "message-0-" in json.dumps(model.prompts[-1].body)


def test_after_a_summary_that_was_cut_off_a_shorter_one_is_asked_for(agent, model, chat):
    agent(context_window=3000)
    model.will(UNUSABLE["cut"], "WHOLE")
    fill(chat, 85)
    agentkit.run(chat, "hi").raise_for_status()
    assert [re.search(r"(\d+) words", each.items[0][1])[1] for each in model.prompts[:2]] == ["112", "56"]
    assert [message.text for message in chat.messages.filter(kind="summary")] == ["WHOLE"]


@pytest.mark.parametrize("kind", UNUSABLE)
def test_a_history_that_no_model_will_summarise_fails_one_turn(agent, model, chat, kind):
    agent(context_window=3000)
    summariser_gives(model, UNUSABLE[kind])
    fill(chat, 120)
    assert agentkit.run(chat, "hi").error["code"] == "summary_failed"
    assert agentkit.run(chat, "again").output_text == "Done."
    last = model.prompts[-1].texts("user")
    assert "could not be summarised" in last[0]
    assert last[-2:] == ["hi", "again"]
    assert "HALF" not in json.dumps(list(chat.messages.values_list("blocks")))


@pytest.mark.parametrize("window", [None, 20_000])
def test_a_follow_up_about_a_long_text_file_is_answered_from_all_of_it(agent, model, chat, window):
    agent(context_window=window)
    made = model_with_window(model, 10**7, lambda prompt: "ok")
    agentkit.run(chat, "read this", files=[ContentFile(lines(16_000).encode(), name="log.txt")])
    turn = agentkit.run(chat, "what was at the end?").raise_for_status()
    assert numbers_in(made) == list(range(16_000))
    assert all(f"earlier summary: SUMMARY-{n}\n" in text for n, text in enumerate(made[1:], 1))
    assert max(len(text.encode()) for text in made) < 3 * (window or 128_000)
    assert "строка" not in "".join(model.prompts[-1].texts("user"))
    assert assembly.prompt_of(turn.model_calls.first()).messages[0].blocks[1]["name"] == "log.txt"


def test_a_summary_that_passes_its_own_turns_file_reads_it_for_the_turns_after(agent, model, chat):
    steps = iter([call("big")] * 4)
    made = model_with_window(model, 10**7, lambda prompt: next(steps, "ok"))
    agent(tool(lambda: "y" * 3000, name="big"), context_window=5000)
    agentkit.run(chat, "read this", files=[ContentFile(lines(450).encode())]).raise_for_status()
    assert numbers_in(made) == list(range(450))
    assert "строка 449" in "".join(model.prompts[-1].texts("user"))


def test_a_long_pasted_message_is_read_whole_too(agent, model, chat):
    agent(context_window=4000)
    made = model_with_window(model, 10**7, lambda prompt: "ok")
    agentkit.add_message(chat, "é" * 10_000 + " THE END")
    agentkit.run(chat, "and?").raise_for_status()
    assert "".join(made).count("é") == 10_000
    assert "THE END" in made[-1]


def test_no_more_than_64_parts_of_one_message_are_paid_for(agent, model, chat):
    agent(context_window=1000)
    made = model_with_window(model, 10**7, lambda prompt: "ok")
    agentkit.add_message(chat, "x" * 400_000)
    agentkit.run(chat, "and?").raise_for_status()
    assert len(made) == 64
    assert "[It goes on.]" in made[-1]


def test_a_crash_between_the_parts_of_a_file_loses_none(agent, model):
    agent(context_window=2000)
    made = model_with_window(model, 10**7, lambda prompt: "ok")

    def begin():
        chat = agentkit.run("bot", "read", files=[ContentFile(lines(400).encode())]).conversation
        made.clear()
        return agentkit.send(chat, "and?")

    for turn in at_every_commit(begin, "crash-after"):
        assert turn.status == "completed"
        assert numbers_in(made) == list(range(400))
    assert_sound()


def test_a_summary_gets_the_agents_settings_but_for_those_that_shape_its_answers(agent, model, chat):
    private = {"provider": {"data_collection": "deny"}, "max_tokens": 90, "text": {"verbosity": "low"}}
    for_answers = {"tool_choice": "auto", "response_format": {"type": "json_object"}, "stop": ["\n"]}
    with_format = {"text": {"verbosity": "low", "format": {"type": "json_object"}}}
    agent(context_window=3000, model_settings={**private, **for_answers, **with_format})
    fill(chat, 85)
    agentkit.run(chat, "hi").raise_for_status()
    asked = model.prompts[0]
    assert {key: asked.body[key] for key in asked.body.keys() & {*private, *for_answers}} == private
    assert "at most 30 words" in asked.items[0][1]
