"""A replay begins with the prompt that its original began with."""

import pytest
from django.core.files.base import ContentFile

import agentkit
import agentkit.groups
from agentkit.engine.prompt import assembly
from agentkit.evaluation import replay
from agentkit.models import Message, Turn
from tests.evaluation.conftest import TOOLS, only
from tests.support.helpers import drain, in_thread
from tests.support.provider import call
from tests.support.summaries import fill, model_with_window


@pytest.mark.parametrize("alias", ["chat", "responses", "claude"])
def test_each_request_is_the_originals_whatever_was_said_since(stored, model, owner, alias):
    chat = agentkit.start("bot", owner=owner, model=f"{alias}:m")
    stored(call("read"), "One.", said="first", conversation=chat, files=[ContentFile(b"Price: 5", "a.txt")])
    agentkit.add_message(chat, "A note.", internal=True)
    model.prompts.clear()
    files = [ContentFile(b"Price: 6", "b.txt")]
    original = stored(call("atomic"), "Two.", said="second", conversation=chat, files=files)
    asked_then = [prompt.body for prompt in model.prompts]
    stored("Three.", said="third", conversation=chat)
    model.prompts.clear()

    model.will(call("atomic"), "Two.")
    result = only(replay([original]))

    assert [prompt.body for prompt in model.prompts] == asked_then
    shown = assembly.prompt_of(result.turn.model_calls.first())
    assert shown.messages == assembly.prompt_of(original.model_calls.first()).messages


def test_the_instructions_and_the_model_are_the_new_ones(agent, stored, model):
    original = stored("Hello.")
    agent(name="v2", instructions="Be brief.", model="chat:new")

    replay([original], agent="v2")
    assert model.prompts[-1].system == "Be brief."
    assert model.prompts[-1].body["model"] == "new"
    replay([original], agent="v2", model="chat:newer")
    assert model.prompts[-1].body["model"] == "newer"


def test_a_withdrawn_turn_is_replayed_as_it_was_and_its_replacement_without_it(stored, model):
    first = stored(call("external"), "Paid.", said="pay")
    second = stored("More.", said="and?")
    edit = stored(call("external"), "It was paid.", said="pay now", replaces=first)

    model.will("More.", call("external"), "It was paid.")
    run = replay([second, edit])

    assert model.prompts[-3].texts("user") == ["pay", "and?"]
    assert "and?" not in str(model.prompts[-1].body)
    assert "has not been undone" in model.prompts[-1].results[0]
    assert [result.same_calls for result in run.results.all()] == [True, True]


def test_what_steered_the_original_is_there_from_the_start(chat, model):
    def steer(prompt):
        in_thread(agentkit.send, chat, "in French", if_busy="steer").result(10)
        return call("read")

    model.will(steer, "Bonjour.")
    agentkit.send(chat, "greet me")
    drain()

    run = replay(chat.turns.all())

    assert run.skipped == 1
    assert "in French" in str(model.prompts[-1].texts("user"))


def test_a_summary_is_read_from_the_original_and_a_new_one_is_kept_out_of_it(agent, chat, model):
    agent(context_window=2000)
    model_with_window(model, 100_000, lambda prompt: "Done.")
    fill(chat, 100)
    agentkit.run(chat, "this one summarises")
    original = agentkit.run(chat, "last")
    asked_then = model.prompts[-1].body
    messages = list(chat.messages.values())
    assert chat.messages.filter(kind="summary").exists()

    replay([original])
    assert model.prompts[-1].body == asked_then
    agent(name="small", context_window=700)
    result = only(replay([original], agent="small"))

    assert result.turn.status == "completed"
    assert result.turn.messages.filter(kind="summary").exists()
    assert list(chat.messages.values()) == messages


def test_input_checks_read_the_replayed_input_and_mark_nothing_of_the_originals(agent, stored, chat):
    agentkit.add_message(chat, "bad note")
    original = stored("Hello.", said="bad word")
    agent(*TOOLS, name="strict", input_checks=[lambda ctx, text: "bad" not in text or "No."])

    result = only(replay([original], agent="strict"))

    assert result.turn.error["code"] == "input_rejected"
    assert result.same_calls is False
    assert not Message.objects.filter(conversation=chat).exclude(rejection=None).exists()


def test_turns_that_cannot_be_replayed_are_counted_and_left_out(agent, stored, chat, model, owner):
    agent(*TOOLS, sub_agents=[agent(name="clerk")], input_checks=[lambda ctx, text: text != "secret"])
    good = stored(call("clerk", task="Look."), "Seen.", "Done.")
    stored(said="secret")
    agentkit.cancel(agentkit.send(chat, "never claimed"))
    agentkit.run(agentkit.groups.create(["clerk"], by=owner), "hi")
    replay([good])
    model.will(call("refund"))
    agentkit.run(chat, "still waiting")

    run = replay(Turn.objects.all())

    assert [result.original for result in run.results.all()] == [good]
    assert run.skipped == 8
