"""An agent asks for a person, and is silent until one has been there or none has come."""

from datetime import timedelta

import pytest

import agentkit
from agentkit import signals, testing
from agentkit.exceptions import ConfigurationError
from agentkit.models import Conversation, Message, ToolExecution
from agentkit.toolkits import HandOff
from tests.project.desk.models import Effect, Person
from tests.support.helpers import age, assert_sound, at_every_commit, drain, fresh, sweep
from tests.support.provider import call

ASK = call("ask_for_a_person", reason="Wants a refund.")


def asks_when_told(prompt):
    said = prompt.texts("user")[-1]
    if said == "A person, please.":
        return "I have asked." if prompt.results else ASK
    return "Nobody came." if "Nobody came in time" in said else "Done."


@pytest.fixture
def ask(agent, model, chat):
    agent(toolkits=[HandOff(timeout=60)])
    model.default = asks_when_told

    def ask():
        turn = agentkit.run(chat, "A person, please.").raise_for_status()
        drain()
        return turn

    return ask


def test_the_agent_says_that_it_has_asked_and_then_takes_no_turn(ask, chat, model):
    requests = []
    signals.person_requested.connect(
        receiver := lambda conversation, reason, **_: requests.append((conversation, reason))
    )
    turn = ask()
    signals.person_requested.disconnect(receiver)
    agentkit.run(chat, "Hurry.")

    assert turn.output_text == "I have asked."
    assert requests == [(chat, "Wants a refund.")]
    assert Conversation.objects.waiting_for_person().get() == chat
    assert len(model.prompts) == 2


def test_a_message_that_was_queued_behind_the_request_is_left_for_the_person(ask, chat, model):
    agentkit.send(chat, "A person, please.")
    queued = agentkit.send(chat, "And hurry.")
    drain()

    assert fresh(queued).status == "completed"
    assert chat.messages.last().text == "And hurry."
    assert len(model.prompts) == 2


def test_when_somebody_comes_the_timer_ends_and_the_agent_gets_no_turn_for_it(ask, chat, model, clerk):
    execution = ask().tool_executions.get()
    agentkit.take_over(chat, by=clerk)
    age()
    sweep()
    agentkit.hand_back(chat, by=clerk)
    drain()

    assert fresh(execution).status == "completed"
    assert len(model.prompts) == 2
    assert ask().tool_executions.get().is_open
    assert fresh(chat).waits_for_person
    assert_sound()


def test_somebody_can_come_before_the_timer_has_been_set(ask, chat, model, clerk):
    signals.person_requested.connect(receiver := lambda conversation, **_: agentkit.take_over(conversation, by=clerk))
    turn = agentkit.run(chat, "A person, please.")
    signals.person_requested.disconnect(receiver)
    drain()

    assert turn.error["code"] == "taken_over"
    assert not ToolExecution.objects.open().exists()
    assert len(model.prompts) == 1
    assert_sound()


def test_if_nobody_comes_the_agent_is_told_so_and_reads_what_it_missed(ask, chat, model):
    ask()
    agentkit.run(chat, "Hurry.")
    testing.fast_forward(59)
    assert fresh(chat).waits_for_person

    testing.fast_forward(2)
    assert not fresh(chat).is_with_people
    assert chat.messages.last().text == "Nobody came."
    assert "Hurry." in model.prompts[-1].texts("user")
    assert_sound()


def test_the_request_can_be_withdrawn(ask, chat):
    agentkit.cancel(ask().tool_executions.get())
    drain()

    assert not fresh(chat).is_with_people
    assert agentkit.run(chat, "Never mind.").output_text == "Done."


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_sub_agent_asks_for_the_conversation_at_the_top(agent, chat, model, clerk, is_deleted):
    agent(sub_agents=[agent(toolkits=[HandOff()], name="cashier")])
    model.will(call("cashier", task="Refund."), ASK)
    agentkit.run(chat, "Refund me.")
    drain()
    if is_deleted:
        chat.children.get(agent_name="cashier").delete()

    assert Conversation.objects.waiting_for_person().get() == chat
    agentkit.take_over(chat, by=clerk)
    assert not ToolExecution.objects.open().exists()
    assert_sound()


def test_a_conversation_that_waits_can_be_deleted(ask, chat):
    ask()
    chat.delete()

    assert not Message.objects.exists()


@pytest.mark.parametrize("timeout", [-1, "soon", None, timedelta(days=-1)])
def test_a_timeout_that_makes_no_sense_is_refused(timeout):
    with pytest.raises(ConfigurationError, match="HandOff's timeout"):
        HandOff(timeout=timeout)


def test_a_toolkit_among_the_tools_is_pointed_to_its_place(agent):
    with pytest.raises(ConfigurationError, match="toolkits="):
        agent(HandOff())


@pytest.mark.parametrize("fault", ["crash-before", "crash-after"])
def test_whatever_commit_a_worker_dies_at_staff_are_asked_once_and_the_agent_is_told_once(agent, model, fault):
    agent(toolkits=[HandOff(timeout=0)])
    model.default = asks_when_told

    @agentkit.listen(signals.person_requested, effect="atomic")
    def page_staff(reason):
        Effect.objects.create(note=reason)

    def begin():
        return agentkit.send(agentkit.start("bot", owner=Person.objects.create_user("asker")), "A person, please.")

    for turn in at_every_commit(begin, fault):
        testing.run_queued()
        assert Effect.objects.get().note == "Wants a refund."
        assert not fresh(turn.conversation).is_with_people
        assert [each.text for each in turn.conversation.messages.all()].count("Nobody came.") == 1


@pytest.mark.slow
def test_a_long_queue_behind_the_request_is_all_left_for_the_person(ask, chat, configure):
    configure(MAX_QUEUED_TURNS=300)
    agentkit.send(chat, "A person, please.")
    for number in range(300):
        agentkit.send(chat, str(number))
    drain()

    assert set(chat.turns.values_list("status", flat=True)) == {"completed"}
    assert chat.messages.last().text == "299"
