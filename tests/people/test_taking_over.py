"""Once a member of staff has a conversation, its agent is silent until they hand it back."""

from functools import partial

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import AnonymousUser, Group

import agentkit
from agentkit import groups, testing
from agentkit.exceptions import Conflict, IdempotencyMismatch, InvalidInput, LimitExceeded, NotAllowed
from agentkit.models import Conversation, Message
from tests.conftest import person
from tests.people.said import said_in
from tests.support.helpers import assert_sound, at_commit, at_once, drain, fresh


def test_a_held_conversation_takes_messages_and_calls_no_model(chat, model, clerk):
    held = agentkit.take_over(chat, by=clerk)
    turn = agentkit.send(chat, "Is anyone there?")
    message = agentkit.reply(chat, "I'm here.", by=clerk)
    drain()

    assert held.held_by == chat.held_by == clerk
    assert (turn.status, turn.output_text) == ("completed", "")
    assert message.author == clerk
    assert said_in(chat) == [("user", "Is anyone there?"), ("clerk", "I'm here.")]
    assert model.prompts == []
    assert_sound()


def test_a_test_that_expected_an_answer_is_told_that_people_have_the_conversation(chat, clerk):
    agentkit.take_over(chat, by=clerk)

    with pytest.raises(AssertionError, match="is held or waits for a person"):
        testing.assert_completed(agentkit.run(chat, "Hi"), containing="Hello")


def test_a_reply_takes_over_too(chat, clerk):
    turn = agentkit.send(chat, "Hi")
    agentkit.reply(chat, "Hello.", by=clerk)

    assert fresh(chat).held_by == clerk
    assert fresh(turn).status == "cancelled"
    assert fresh(turn).error["code"] == "taken_over"


def test_of_two_who_take_over_at_once_one_wins_and_the_other_is_told_who(owner, clerk, colleague):
    def attempt(conversation, user):
        try:
            return agentkit.reply(fresh(conversation), "Mine.", by=user).author
        except Conflict as conflict:
            return conflict

    for _ in range(5):
        chat = agentkit.start("bot", owner=owner)
        results = at_once([partial(attempt, chat, user) for user in (clerk, colleague)])

        (conflict,) = [each for each in results if isinstance(each, Conflict)]
        winner = fresh(chat).held_by
        assert winner in results
        assert conflict.code == "held"
        assert str(winner) in str(conflict)
        assert said_in(chat) == [(winner.get_username(), "Mine.")]


def test_a_message_that_races_a_take_over_is_kept_and_never_answered_after_it(owner, clerk):
    for _ in range(5):
        chat = agentkit.start("bot", owner=owner)
        at_once([partial(agentkit.run, fresh(chat), "Hi"), partial(agentkit.take_over, fresh(chat), by=clerk)])

        taken = chat.messages.get(kind="handover")
        assert said_in(chat)[0] == ("user", "Hi")
        assert not chat.messages.filter(role="assistant", sequence__gt=taken.sequence).exists()
    assert_sound()


def test_only_the_holder_hands_back_and_a_colleague_must_force_it(chat, clerk, colleague):
    with pytest.raises(Conflict) as nobody:
        agentkit.hand_back(chat, by=clerk)
    agentkit.take_over(chat, by=clerk)
    agentkit.take_over(chat, by=clerk)
    with pytest.raises(Conflict) as another:
        agentkit.hand_back(chat, by=colleague)
    agentkit.take_over(chat, by=colleague, force=True)
    agentkit.hand_back(chat, by=colleague)

    assert nobody.value.code == "not_held"
    assert another.value.code == "held"
    assert chat.held_by is None
    assert [each.author for each in chat.messages.all()] == [clerk, colleague, colleague]


@pytest.mark.parametrize("verb", [agentkit.take_over, partial(agentkit.reply, text="Hi"), agentkit.hand_back])
def test_each_verb_needs_the_permission_in_the_conversations_tenant(verb, owner, clerk, configure):
    configure(PERMISSION_CHECKER="tests.project.hooks.has_permission_in_tenant")
    elsewhere = person("elsewhere")
    elsewhere.groups.add(Group.objects.create(name="other:agentkit.take_over_conversation"))
    clerk.groups.add(Group.objects.create(name="acme:agentkit.take_over_conversation"))
    chat = agentkit.take_over(agentkit.start("bot", owner=owner, tenant="acme"), by=clerk)

    for user in (owner, elsewhere, AnonymousUser(), None):
        with pytest.raises(NotAllowed, match="take_over_conversation"):
            verb(chat, by=user)
    assert verb(chat, by=clerk)


def test_staff_whose_account_is_inactive_may_not_take_over(chat, clerk, configure):
    configure(PERMISSION_CHECKER="tests.project.hooks.has_permission_in_tenant")
    clerk.groups.add(Group.objects.create(name=":agentkit.take_over_conversation"))
    clerk.is_active = False

    with pytest.raises(NotAllowed):
        agentkit.take_over(chat, by=clerk)


@pytest.mark.parametrize("text", ["", " \n", None, 7, "x" * 101])
def test_a_reply_that_is_refused_does_not_take_over(chat, clerk, configure, text):
    configure(MAX_INPUT_CHARS=100)

    with pytest.raises(InvalidInput) as refusal:
        agentkit.reply(chat, text, by=clerk)
    assert refusal.value.field == "text"
    assert fresh(chat).held_by is None


def test_a_reply_that_is_sent_again_with_its_key_is_added_once_even_after_handing_back(chat, clerk):
    first = agentkit.reply(chat, "Hello.", by=clerk, idempotency_key="a")
    agentkit.hand_back(chat, by=clerk)

    assert agentkit.reply(chat, "Hello.", by=clerk, idempotency_key="a") == first
    assert fresh(chat).held_by is None
    with pytest.raises(IdempotencyMismatch):
        agentkit.reply(chat, "Goodbye.", by=clerk, idempotency_key="a")


def test_an_owner_who_has_reached_a_spending_cap_can_still_write_to_a_person(chat, clerk, configure):
    configure(PRICES={"fake:m": {"input": "1", "output": "1"}})
    configure(SPENDING_CAPS=[{"PER": "owner", "PERIOD": "day", "LIMIT": "0"}])
    with pytest.raises(LimitExceeded):
        agentkit.send(chat, "Hi")

    agentkit.take_over(chat, by=clerk)
    assert agentkit.send(chat, "Hi").status == "completed"


@pytest.mark.parametrize("fault", ["crash-before", "crash-after"])
def test_a_change_of_hands_happens_whole_or_not_at_all(chat, clerk, fault):
    turn = agentkit.send(chat, "Hi")
    with at_commit(1, fault):
        agentkit.reply(chat, "Hello.", by=clerk)

    has_happened = fault == "crash-after"
    assert (fresh(chat).held_by == clerk) == has_happened
    assert fresh(turn).has_ended == has_happened
    assert (("clerk", "Hello.") in said_in(chat)) == has_happened
    assert_sound()


def test_a_groups_conversation_can_be_taken_over_and_its_members_read_what_was_said(agent, model, owner, clerk):
    agent(name="ann")
    chat = agentkit.start(groups.create(["ann"]), owner=owner)
    agentkit.reply(chat, "A refund is agreed.", by=clerk)
    agentkit.run(chat, "Thanks.")
    assert model.prompts == []

    agentkit.hand_back(chat, by=clerk)
    agentkit.run(chat, "Go on.").raise_for_status()
    assert '{"from_staff":"clerk","text":"A refund is agreed."}' in model.prompts[-1].texts("user")[-1]


def test_the_verbs_have_async_twins(chat, clerk):
    async def step_in():
        await agentkit.atake_over(chat, by=clerk)
        await agentkit.areply(chat, "Hello.", by=clerk)
        return await agentkit.ahand_back(chat, by=clerk)

    assert async_to_sync(step_in)().held_by is None
    assert said_in(chat) == [("clerk", "Hello.")]


def test_deleting_a_member_of_staff_keeps_their_words_and_leaves_the_customer_to_a_colleague(chat, clerk, owner):
    agentkit.reply(chat, "Hello.", by=clerk)
    assert "Hello." in [each["text"] for each in agentkit.export(clerk)["messages_as_staff"]]
    (exported,) = agentkit.export(owner)["conversations"][0]["messages"]
    assert exported["author_name"] == "clerk"

    clerk.delete()

    assert Conversation.objects.waiting_for_person().get() == chat
    assert Message.objects.filter(kind="text").get().text == "Hello."
    assert not Message.objects.filter(author_name="clerk").exists()


@pytest.mark.parametrize("kind", ["sleeptime", "voice_sleeptime"])
def test_a_held_group_starts_no_work_in_the_background(agent, model, owner, clerk, kind):
    agent(name="ann")
    often = {"sleeptime_agent_frequency": 1}
    if kind == "voice_sleeptime":
        often = {"max_message_buffer_length": 2, "min_message_buffer_length": 1}
    config = {"manager_type": kind, "manager_agent_name": "bot", **often}
    chat = agentkit.take_over(agentkit.start(groups.create(["ann"], manager_config=config), owner=owner), by=clerk)
    for text in ("One", "Two", "Three"):
        agentkit.send(chat, text)
    drain()

    assert model.prompts == []


def test_handing_back_over_a_message_that_was_not_seen_is_refused(chat, clerk):
    seen = agentkit.reply(chat, "Anything else?", by=clerk).sequence
    agentkit.send(chat, "Yes, cancel my order!")

    with pytest.raises(Conflict) as refusal:
        agentkit.hand_back(chat, by=clerk, seen=seen)
    assert refusal.value.code == "unread"
    assert agentkit.hand_back(chat, by=clerk, seen=seen + 1).held_by is None


def test_a_holder_whose_account_went_as_they_took_over_can_be_relieved(chat, clerk, colleague):
    assert clerk.has_perm("agentkit.take_over_conversation")
    fresh(clerk).delete()
    agentkit.take_over(chat, by=clerk)

    with pytest.raises(Conflict, match="clerk"):
        agentkit.take_over(chat, by=colleague)
    assert agentkit.take_over(chat, by=colleague, force=True).held_by == colleague
