"""An owner's verdict on a turn."""

import pytest
from asgiref.sync import async_to_sync

import agentkit
from agentkit.exceptions import Conflict, InvalidInput, NotAllowed
from agentkit.models import Turn
from tests.support.helpers import drain, fresh
from tests.support.provider import Raw, call


@pytest.fixture
def turn(chat):
    return agentkit.run(chat, "Hi.")


def verdict_on(turn):
    turn = fresh(turn)
    return turn.rating, turn.rating_comment


def test_an_owner_rates_a_turn_changes_their_mind_and_takes_it_back(turn, owner):
    assert agentkit.rate(turn, -1, by=owner, comment="Wrong order.").rating == -1
    assert verdict_on(turn) == (-1, "Wrong order.")

    agentkit.rate(turn, 1, by=owner)
    assert verdict_on(turn) == (1, None)
    assert list(Turn.objects.rated()) == [turn]

    agentkit.rate(turn, None, by=owner)
    assert verdict_on(turn) == (None, None)
    assert not Turn.objects.rated()


def test_a_rating_is_one_or_minus_one_and_a_comment_is_short_and_needs_one(turn, owner):
    bad_values = [(value, "", "value") for value in (0, 2, True, 1.0, "1")]
    for value, comment, field in [*bad_values, (1, "x" * 2001, "comment"), (None, "Hm.", "comment")]:
        with pytest.raises(InvalidInput) as caught:
            agentkit.rate(turn, value, by=owner, comment=comment)
        assert caught.value.field == field


def test_only_the_owner_rates_and_only_while_their_account_is_active(turn, owner, staff):
    owner.is_active = False
    owner.save()
    for user in (staff, None, owner):
        with pytest.raises(NotAllowed):
            agentkit.rate(turn, 1, by=user)


@pytest.mark.slow
def test_a_conversation_with_no_owner_is_rated_by_nobody_in_particular(staff):
    turn = agentkit.run("bot", "Hi.")
    with pytest.raises(NotAllowed):
        agentkit.rate(turn, 1, by=staff)
    assert agentkit.rate(turn, 1, by=None).rating == 1


def test_a_turn_is_rated_once_it_has_ended_and_a_retry_takes_the_rating_away(model, chat, owner):
    model.will(Raw(400))
    turn = agentkit.send(chat, "Hi.")
    with pytest.raises(Conflict, match="ended"):
        agentkit.rate(turn, -1, by=owner)
    drain()
    agentkit.rate(turn, -1, by=owner, comment="It broke.")

    agentkit.retry(turn)
    assert verdict_on(turn) == (None, None)
    assert not Turn.objects.rated()


@pytest.mark.slow
def test_rating_a_message_that_steered_a_turn_rates_that_turn(chat, owner):
    lead = agentkit.send(chat, "One.")
    steering = agentkit.send(chat, "And this.", if_busy="steer")
    drain()
    assert agentkit.rate(steering, 1, by=owner) == lead
    assert list(Turn.objects.rated()) == [lead]


@pytest.mark.slow
def test_a_child_turn_cannot_be_rated(agent, model, chat, owner):
    agent(sub_agents=[agent(name="helper")])
    model.will(call("helper", task="Help."))
    with pytest.raises(Conflict):
        agentkit.rate(agentkit.run(chat, "Hi.").children.get(), 1, by=owner)


@pytest.mark.slow
def test_a_rating_outlives_an_edit_is_exported_and_reaches_no_model(turn, model, chat, owner):
    async_to_sync(agentkit.arate)(turn, -1, by=owner, comment="Useless.")
    agentkit.run(chat, "Next.")
    assert "Useless" not in str(model.prompts[-1].body)
    agentkit.run(chat, "Hi.", replaces=turn)
    assert verdict_on(turn) == (-1, "Useless.")
    agentkit.rate(turn, -1, by=owner, comment="Vague.")

    exported = agentkit.export(owner)["conversations"][0]["turns"]
    assert [(each["rating"], each["rating_comment"]) for each in exported] == [(-1, "Vague."), *[(None, None)] * 2]
