"""A turn that replaces another: what is withdrawn, what stays, and what later prompts hold."""

import json

import pytest
from asgiref.sync import async_to_sync
from django.core.files.base import ContentFile
from django.db import transaction

import agentkit
from agentkit import groups
from agentkit.engine.prompt import assembly
from agentkit.exceptions import Conflict, IdempotencyMismatch, InvalidInput
from agentkit.models import Attachment, Message, ModelCall, ToolExecution, Turn
from agentkit.tasks import advance_turn
from tests.engine.edits import STAFF, done_before, edit, errors_of, has_read, paying, payments
from tests.support.helpers import assert_sound, drain, fresh, statuses, transcript
from tests.support.provider import Raw, Reply, call
from tests.support.summaries import is_summarising

slow = pytest.mark.slow


@pytest.fixture
def waiting(agent, model, chat):
    """A turn that waits for an approval."""
    agent(paying(approval=STAFF), input_checks=[lambda ctx, text: text != "Rude."])
    model.will(call("pay"))
    return agentkit.run(chat, "Pay.")


def test_an_edit_withdraws_its_turn_and_the_later_ones_and_keeps_their_rows(model, chat):
    first, second, third = (agentkit.run(chat, text) for text in ("One.", "Two.", "Three."))
    new = edit(second)

    assert model.prompts[-1].items == [("user", "One."), ("assistant", "Done."), ("user", "Edited.")]
    assert [fresh(turn).withdrawn_by for turn in (first, second, third, new)] == [None, new, new, None]
    assert fresh(second).status == "completed"
    assert [m.text for m in chat.messages.all() if m.is_withdrawn] == ["Two.", "Done.", "Three.", "Done."]

    agentkit.run(chat, "Four.")
    assert model.prompts[-1].texts("user") == ["One.", "Edited.", "Four."]


def test_an_edit_cancels_an_open_approval_and_the_turns_queued_behind_it(waiting, model, chat, staff):
    behind = agentkit.send(chat, "And then.")
    assert edit(waiting).status == "completed"

    assert [(turn.status, turn.error["code"]) for turn in map(fresh, (waiting, behind))] == [
        ("cancelled", "withdrawn")
    ] * 2
    assert model.prompts[-1].items == [("user", "Edited.")]
    with pytest.raises(Conflict):
        agentkit.approve(waiting.tool_executions.get(), by=staff)
    assert payments() == []


def test_editing_a_queued_turn_leaves_the_active_one_alone(waiting, model, chat, staff):
    new = edit(agentkit.send(chat, "Mistyped."))
    assert statuses(waiting) == ["awaiting_approval"]
    assert new.status == "pending"

    agentkit.approve(waiting.tool_executions.get(), by=staff)
    drain()
    assert model.prompts[-1].texts("user") == ["Pay.", "Edited."]


def test_an_edit_that_is_refused_withdraws_nothing_even_inside_the_callers_transaction(waiting, chat):
    behind = agentkit.send(chat, "And then.")
    with transaction.atomic(), pytest.raises(Conflict, match="busy"):
        agentkit.send(chat, "Edited.", replaces=behind, if_busy="reject")

    assert fresh(behind).status == "pending"
    assert not fresh(behind).is_withdrawn
    assert edit(waiting, if_busy="reject").status == "completed"


@slow
def test_a_message_that_steered_a_turn_goes_with_it_and_cannot_be_replaced_alone(model, chat):
    lead = agentkit.send(chat, "One.")
    steering = agentkit.send(chat, "And this.", if_busy="steer")
    drain()
    with pytest.raises(Conflict, match=f"joined turn {lead.pk}"):
        edit(steering)

    new = edit(lead)
    assert fresh(steering).withdrawn_by == new
    assert model.prompts[-1].items == [("user", "Edited.")]


@slow
def test_a_later_message_that_joined_an_earlier_turn_stays(model, chat):
    agentkit.send(chat, "One.")
    second = agentkit.send(chat, "Two.")
    steering = agentkit.send(chat, "And this.", if_busy="steer")
    drain()
    edit(second)

    assert not fresh(steering).is_withdrawn
    assert model.prompts[-1].texts("user") == ["One.", "And this.", "Edited."]


def test_a_withdrawn_turn_can_be_neither_replaced_nor_retried(waiting, chat, staff):
    mistyped = agentkit.send(chat, "Mistyped.")
    kept_out = agentkit.send(chat, "Rude.", replaces=mistyped, if_busy="steer")
    agentkit.approve(waiting.tool_executions.get(), by=staff)
    drain()
    assert fresh(kept_out).error["code"] == "input_rejected"  # so no later turn stands in the way of a retry

    for verb in (edit, agentkit.retry):
        with pytest.raises(Conflict) as caught:
            verb(mistyped)
        assert caught.value.code == "withdrawn"


def test_only_a_turn_of_the_same_conversation_can_be_replaced(chat, owner):
    elsewhere = agentkit.send(agentkit.start("bot", owner=owner), "Hi.")
    for replaces in (elsewhere, elsewhere.pk):
        with pytest.raises(InvalidInput) as caught:
            agentkit.send(chat, "Edited.", replaces=replaces)
        assert caught.value.field == "replaces"


def test_a_groups_turn_cannot_be_replaced(agent, owner):
    agent(name="other")
    turn = agentkit.send(agentkit.start(groups.create(["bot", "other"]), owner=owner), "Hi.")
    with pytest.raises(Conflict, match="group"):
        edit(turn)


@slow
def test_a_message_that_was_added_beside_the_turns_stays(model, chat):
    turn = agentkit.run(chat, "One.")
    agentkit.add_message(chat, "Your parcel has left.", role="assistant")
    edit(turn)
    assert model.prompts[-1].items == [("assistant", "Your parcel has left."), ("user", "Edited.")]


@slow
def test_a_summary_that_read_withdrawn_words_goes_and_the_one_before_it_comes_back(agent, model, chat):
    def reply(prompt):
        words = [word for word in ("apple", "banana", "cherry") if has_read(prompt, word)]
        return f"Summary of {words}." if is_summarising(prompt) else "Done."

    agent(context_window=2000)
    model.default = reply
    turns = [agentkit.run(chat, f"{word} {'x' * 1200}") for word in ["apple"] * 6 + ["banana"] * 6]
    assert "banana" in chat.messages.filter(kind="summary").last().text

    model.prompts.clear()
    edit(turns[6], "cherry")
    for _ in range(5):
        agentkit.run(chat, f"cherry {'x' * 1200}").raise_for_status()
    assert has_read(model.prompts[0], "Summary of ['apple']")
    assert not any(has_read(prompt, "banana") for prompt in model.prompts)


@slow
def test_the_new_input_is_checked_and_a_rejected_one_can_be_edited(waiting, model):
    rude = edit(waiting, "Rude.")
    assert rude.error["code"] == "input_rejected"

    assert edit(rude, "Polite.").status == "completed"
    assert model.prompts[-1].items == [("user", "Polite.")]


@slow
def test_a_withdrawn_turns_file_is_kept_and_no_longer_shown(model, chat):
    turn = agentkit.run(chat, "Read it.", files=[ContentFile(b"the wrong file", name="a.txt")])
    edit(turn, files=[ContentFile(b"the right file", name="b.txt")])

    assert has_read(model.prompts[-1], "the right file")
    assert not has_read(model.prompts[-1], "the wrong file")
    assert turn.attachments.get().read() == b"the wrong file"


def test_an_edit_that_is_sent_again_with_its_key_is_made_once(chat):
    first, second = agentkit.send(chat, "One."), agentkit.send(chat, "Two.")
    new = agentkit.send(chat, "Edited.", replaces=second, idempotency_key="k")

    assert agentkit.send(chat, "Edited.", replaces=second, idempotency_key="k") == new
    for other in (first, None):
        with pytest.raises(IdempotencyMismatch):
            agentkit.send(chat, "Edited.", replaces=other, idempotency_key="k")


@slow
def test_the_stored_prompt_of_every_model_call_stays_as_it_was_sent(agent, model, chat):
    def stored():
        return [assembly.prompt_of(each).messages for each in ModelCall.objects.order_by("created_at")]

    agent(paying())
    first = agentkit.run(chat, "One.")
    model.will(call("pay"))
    second = agentkit.run(chat, "Two.")
    before = stored()
    edit(second)
    after_one_edit = stored()
    edit(first)

    assert after_one_edit[:-1] == before
    assert stored()[:-1] == after_one_edit
    assert [message.blocks[0]["text"] for message in stored()[-1]] == model.prompts[-1].texts("user")


@slow
@pytest.mark.parametrize("provider", ["chat", "responses", "claude"])
def test_every_protocol_takes_the_prompt_after_an_edit(agent, model, chat, provider):
    agent(paying(), agentkit.tool(lambda: 1, name="ask", approval=STAFF))
    chat.write(model=f"{provider}:m")
    model.will(Reply(["Hello."], reasoning="Hm."), Reply(calls=[call("pay"), call("ask")], reasoning="So."))
    agentkit.run(chat, "One.")

    assert edit(agentkit.run(chat, "Two.")).status == "completed"
    assert [role for role, _ in model.prompts[-1].items] == ["user", "assistant", "user", "user"]


@slow
def test_a_result_that_the_providers_filter_blocks_does_not_fail_the_edit_too(agent, model, chat):
    def reply(prompt):
        return Raw(400, {"error": {"code": "content_filter"}}) if has_read(prompt, "NASTY") else "Done."

    agent(paying(function=lambda: "NASTY"))
    model.will(call("pay"))
    model.default = reply
    turn = agentkit.run(chat, "Pay.")
    assert turn.error["code"] == "content_filter"

    model.will(reply, call("pay"))
    new = edit(turn)
    assert new.status == "completed"
    assert errors_of(new) == ["repeated_call"]


@slow
def test_withdrawn_rows_are_exported_and_are_deleted_with_their_conversation(agent, model, chat, owner):
    agent(paying())
    model.will(call("pay"))
    new = edit(agentkit.run(chat, "Mistyped.", files=[ContentFile(b"text", name="a.txt")]))

    (exported,) = agentkit.export(owner)["conversations"]
    assert [turn["withdrawn_by_id"] for turn in exported["turns"]] == [new.pk, None]
    assert [message["is_withdrawn"] for message in exported["messages"]] == [True] * 4 + [False] * 2
    assert "taken back" not in json.dumps(exported)
    assert "taken back" in json.dumps(agentkit.export(owner, include_hidden=True))

    chat.delete()
    assert not any(table.objects.exists() for table in (Turn, Message, ToolExecution, Attachment))


@slow
def test_an_edit_can_be_sent_from_async_code_or_run_in_place(agent, model, chat):
    agent(paying())
    model.will(call("pay"))
    turn = agentkit.run(chat, "One.")
    second = agentkit.run(chat, "Two.", replaces=turn).raise_for_status()
    third = async_to_sync(agentkit.asend)(chat, "Three.", replaces=second)
    advance_turn(third.pk)

    assert transcript(chat)[-2:] == [("user", "Three."), ("assistant", "Done.")]
    assert len(done_before(model.prompts[-1])) == 1
    assert model.prompts[-1].texts("user")[1:] == ["Three."]
    assert_sound()
