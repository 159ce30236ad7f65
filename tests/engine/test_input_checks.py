"""A message that a check refuses reaches no model, however it came."""

import json

import pytest
from django.core.files.base import ContentFile

import agentkit
from agentkit import groups, reasoning, tool
from agentkit.definitions import registry
from agentkit.exceptions import ConfigurationError
from tests.conftest import person
from tests.project import hooks
from tests.support.helpers import FAULTS, assert_sound, at_every_commit, drain, fresh, recover
from tests.support.provider import Raw, call
from tests.support.summaries import fill, model_with_window

CARD = "My card is 4111-1111."
WORDS = "Please don't send <b>card</b> numbers."
REJECTED = {"code": "input_rejected", "message": WORDS}


def no_cards(ctx, text):
    return "4111-1111" not in text or WORDS


@pytest.fixture(autouse=True)
def _no_model_reads_the_card(agent, model):
    agent(input_checks=[no_cards])
    yield
    assert "4111-1111" not in json.dumps([prompt.body for prompt in model.prompts])


def test_the_turn_fails_with_the_checks_words_and_the_conversation_goes_on(chat, model):
    turn = agentkit.send(chat, CARD)
    later = agentkit.send(chat, "Sorry.")
    drain()

    assert fresh(turn).error == REJECTED
    assert not turn.model_calls.exists()
    assert fresh(later).status == "completed"
    assert model.prompts[0].items == [("user", "Sorry.")]


def test_checks_run_in_order_once_a_message_and_in_the_tenant(agent, model, configure, owner):
    configure(TURN_CONTEXT="tests.project.hooks.enter_tenant")
    seen = []

    def note(ctx, text):
        seen.append((ctx.user, hooks.entered.tenant, text))
        return True

    agent(tool(lambda: 1, name="look", effect="read"), input_checks=[no_cards, note])
    model.will(call("look"))
    chat = agentkit.start("bot", owner=owner, tenant="north")
    for text in ("One", CARD, "Two"):
        agentkit.run(chat, text)
    assert seen == [(owner, "north", "One"), (owner, "north", "Two")]


@pytest.mark.parametrize("answer", [False, None, "", 1, ["no"]])
def test_anything_but_true_refuses(agent, chat, answer):
    agent(input_checks=[lambda ctx, text: answer])
    assert agentkit.run(chat, CARD).error == {"code": "input_rejected", "message": "The message was not accepted."}


def test_a_check_that_raises_refuses_and_a_retry_checks_again(agent, chat):
    agent(input_checks=[lambda ctx, text: 1 / 0])
    turn = agentkit.run(chat, "Hello.")
    assert turn.error == {"code": "input_rejected", "message": "The message could not be checked."}
    assert "ZeroDivisionError" in turn.error_detail

    agent(input_checks=[no_cards])
    agentkit.retry(turn)
    drain()
    assert fresh(turn).status == "completed"


def test_a_retry_does_not_get_round_it(chat):
    agentkit.retry(turn := agentkit.run(chat, CARD))
    drain()
    assert fresh(turn).error == REJECTED


@pytest.mark.parametrize(("data", "name"), [(CARD.encode("utf-16"), "a.txt"), (b"Hello.", "4111-1111.txt")])
def test_a_files_text_and_name_are_checked(chat, data, name):
    assert agentkit.run(chat, "See this.", files=[ContentFile(data, name)]).error == REJECTED
    agentkit.run(chat, "And?").raise_for_status()


def test_a_steering_message_fails_by_itself(agent, chat, model):
    sent = []

    def interrupt():
        sent.extend(agentkit.send(chat, text, if_busy="steer") for text in (CARD, "In blue."))

    agent(tool(interrupt), input_checks=[no_cards])
    model.will(call("interrupt"))
    agentkit.run(chat, "A kettle.").raise_for_status()
    drain()

    assert [fresh(turn).error for turn in sent] == [REJECTED, None]
    assert model.prompts[-1].texts("user") == ["A kettle.", "In blue."]
    assert_sound()


def test_one_that_steers_while_checks_are_running_is_checked_too(agent, chat):
    sent = []

    def slow(ctx, text):
        if not sent:
            sent.append(agentkit.send(chat, CARD, if_busy="steer"))
        return True

    agent(input_checks=[slow, no_cards])
    agentkit.run(chat, "A kettle.").raise_for_status()
    drain()
    assert fresh(sent[0]).error == REJECTED


def while_a_person_has_it(chat):
    clerk = person("clerk", "take_over_conversation")
    agentkit.take_over(chat, by=clerk)
    agentkit.send(chat, CARD)
    agentkit.reply(chat, "I see.", by=clerk)
    agentkit.hand_back(chat, by=clerk)


@pytest.mark.parametrize(
    "slip_in",
    [
        while_a_person_has_it,
        lambda chat: agentkit.cancel(agentkit.send(chat, CARD)),
        lambda chat: agentkit.add_message(chat, CARD, role="user"),
    ],
)
def test_one_that_no_turn_answered_is_checked_before_the_next_model_call(chat, slip_in):
    agentkit.run(chat, "Hello.")
    slip_in(chat)
    drain()
    agentkit.run(chat, "And?").raise_for_status()
    assert [message.rejection for message in chat.messages.all() if message.text == CARD] == [WORDS]


def plans(ctx):
    reasoning.plan(ctx.turn.input, model="fake:m")


@pytest.mark.parametrize(
    "options",
    [
        {"toolkits": [reasoning.Planning()]},
        {"model": lambda ctx: plans(ctx) or "fake:m"},
        {"tools": lambda ctx: plans(ctx) or []},
        {"instructions": lambda ctx: plans(ctx) or "Help."},
    ],
)
def test_the_agents_own_functions_run_only_after_the_checks(agent, model, owner, options):
    agent(input_checks=[no_cards], **options)
    model.default = '{"steps": ["Help."]}'
    chat = agentkit.start("bot", owner=owner)
    assert agentkit.run(chat, CARD).error == REJECTED
    while_a_person_has_it(chat)
    agentkit.run(chat, "Hello.").raise_for_status()
    assert len(model.prompts) == 2


def test_a_retry_checks_again_what_was_said_to_a_person(agent, chat, model, clerk):
    agent(input_checks=[lambda ctx, text: 1 / 0])
    agentkit.take_over(chat, by=clerk)
    for text in ("It is order A100.", CARD):
        agentkit.send(chat, text)
    agentkit.hand_back(chat, by=clerk)
    turn = agentkit.run(chat, "Well?")

    agent(input_checks=[no_cards])
    agentkit.retry(turn)
    drain()
    assert model.prompts[0].texts("user")[0] == "It is order A100."


def test_a_steering_message_that_was_refused_does_not_block_a_retry(chat, model):
    model.will(Raw(401))
    turn = agentkit.send(chat, "A kettle.")
    agentkit.send(chat, CARD, if_busy="steer")
    drain()
    agentkit.retry(turn)
    drain()
    assert fresh(turn).status == "completed"
    assert_sound()


def test_it_is_in_no_summary(agent, chat, model):
    agent(input_checks=[no_cards], context_window=2000)
    summaries = model_with_window(model, 8000, lambda prompt: "Fine.")
    fill(chat, 2)
    agentkit.run(chat, CARD)
    while not summaries:
        agentkit.run(chat, "More. " * 200).raise_for_status()
    assert "message-0" in summaries[0]


def test_a_sub_agents_task_is_checked_by_its_own_checks(agent, model, chat):
    agent(sub_agents=[agent(name="cashier", input_checks=[lambda ctx, text: "Not that."])])
    model.will(call("cashier", task="Pay."))
    assert agentkit.run(chat, "Go.").children.get().error["code"] == "input_rejected"
    assert len(model.prompts) == 2


def test_in_a_group_no_member_reads_what_one_of_them_refuses(agent, owner, model):
    agent(name="careless")
    meeting = agentkit.start(groups.create(["careless", "bot"]), owner=owner)
    assert agentkit.run(meeting, CARD).error == REJECTED
    agentkit.run(meeting, "Sorry.").raise_for_status()
    assert len(model.prompts) == 2


def test_a_group_waits_for_a_worker_that_knows_the_member_with_the_checks(agent, owner):
    agent(name="careless")
    turn = agentkit.send(agentkit.start(groups.create(["careless", "bot"]), owner=owner), CARD)
    del registry.agents["bot"]
    drain()
    agent(input_checks=[no_cards])
    recover()
    assert fresh(turn).error == REJECTED


@pytest.mark.parametrize("fault", FAULTS)
def test_it_is_refused_whatever_dies(fault):
    def begin():
        first = agentkit.send(chat := agentkit.start("bot"), CARD)
        agentkit.send(chat, "Sorry.")
        return first

    for turn in at_every_commit(begin, fault):
        assert [each.error for each in turn.conversation.turns.all()] == [REJECTED, None]


def test_the_owner_and_staff_see_why(chat, api, root):
    turn = agentkit.run(chat, CARD)
    assert api.get(f"/api/turns/{turn.pk}/").json()["error"] == REJECTED
    assert api.get(f"/api/conversations/{chat.pk}/messages/").json()["results"][0]["rejection"] == WORDS
    assert "send &lt;b&gt;card" in root.get(f"/admin/agentkit/conversation/{chat.pk}/change/").text


@pytest.mark.parametrize("option", ["input_checks", "middleware"])
def test_they_must_be_a_list_of_plain_functions(agent, option):
    async def later(*args):
        raise NotImplementedError

    for wrong in (no_cards, ["no_cards"], [later]):
        with pytest.raises(ConfigurationError, match=option):
            agent(**{option: wrong})
