"""Cancelling, retrying, and sending to a conversation that is busy."""

import threading

import pytest
from django.db import IntegrityError, transaction

import agentkit
from agentkit import Budget, ToolContext, tool
from agentkit.exceptions import Conflict, IdempotencyMismatch, LimitExceeded
from agentkit.models import Message, Turn
from agentkit.tasks import advance_turn
from tests.support.helpers import (
    assert_sound,
    at_once,
    drain,
    eventually,
    fresh,
    in_thread,
    queued,
    statuses,
    transcript,
)
from tests.support.provider import Raw, Reply, call


def doing(function):
    """A tool that does something to its own turn while it runs."""

    def act(ctx: ToolContext):
        function(ctx)
        return "acted"

    return tool(act)


def test_cancelling_a_pending_turn_lets_the_next_one_run(chat, model):
    first = agentkit.send(chat, "one")
    second = agentkit.send(chat, "two")
    assert agentkit.cancel(first).status == "cancelled"
    drain()
    assert fresh(second).status == "completed"
    assert len(model.prompts) == 1
    with pytest.raises(Conflict, match="already completed"):
        agentkit.cancel(second)


def test_a_cancelled_queued_turn_never_reaches_the_transcript(chat):
    agentkit.send(chat, "one")
    agentkit.cancel(agentkit.send(chat, "two"))
    drain()
    assert transcript(chat) == [("user", "one"), ("assistant", "Done.")]


def test_cancelling_during_a_tool_keeps_its_late_outcome_and_starts_no_other(agent, model, chat):
    def cancel_and_go_on(ctx):
        agentkit.cancel(ctx.turn)
        assert agentkit.run(chat, "never mind").status == "completed"

    agent(doing(cancel_and_go_on))
    model.will([call("act"), call("act")])
    turn = agentkit.run(chat, "hi")
    assert turn.status == "cancelled"
    assert statuses(turn) == ["interrupted", "cancelled"]
    assert len(model.prompts) == 2
    assert turn.tool_executions.first().late_outcome["result"] == "acted"
    assert_sound()


@pytest.mark.parametrize("stream", [True, False])
def test_cancelling_hangs_up_on_a_silent_provider(chat, model, configure, stream):
    configure(PROVIDERS=model.settings(STREAM=stream))
    model.will(Reply(["a"], before={0: threading.Event()}))
    turn = agentkit.send(chat, "hi")
    worker = in_thread(drain)
    eventually(lambda: model.prompts)
    agentkit.cancel(turn)
    assert model.hung_up.wait(10)
    worker.result(10)
    assert turn.model_calls.get().status == "cancelled"
    assert transcript(chat) == [("user", "hi")]
    assert agentkit.run(chat, "again").status == "completed"


def test_retry_gives_fresh_allowances_and_keeps_results(agent, model, chat):
    runs = []
    agent(doing(runs.append), budget=Budget(steps=2, tool_calls=2))
    model.will(call("act"), call("act"), call("act"))
    turn = agentkit.run(chat, "hi")
    assert turn.error["code"] == "budget_steps"

    turn = agentkit.retry(turn)
    assert turn.status == "pending"
    assert turn.error is None
    assert turn.completed_at is None
    drain()
    assert fresh(turn).status == "completed"
    assert len(runs) == 3
    assert model.prompts[-1].texts("user") == ["hi"]


def test_only_the_latest_unsuccessful_turn_can_be_retried(chat, model):
    model.will(Raw(401))
    failed = agentkit.run(chat, "a")
    completed = agentkit.run(chat, "b")
    pending = agentkit.send(chat, "c")
    for turn, why in [(failed, "latest"), (completed, "is completed"), (pending, "is pending")]:
        with pytest.raises(Conflict, match=why):
            agentkit.retry(turn)


def test_a_turn_cancelled_in_the_queue_can_be_put_back(chat):
    agentkit.send(chat, "one")
    agentkit.retry(agentkit.cancel(agentkit.send(chat, "two")))
    drain()
    assert [text for _, text in transcript(chat)] == ["one", "Done.", "two", "Done."]


def test_a_message_added_meanwhile_follows_the_turn_in_later_prompts(agent, model, chat):
    agent(doing(lambda ctx: agentkit.add_message(chat, "VIP")))
    model.will(call("act"))
    agentkit.run(chat, "one")
    agentkit.run(chat, "two")
    assert "VIP" not in model.prompts[1].texts("user")
    assert [text for _, text in model.prompts[2].items] == ["one", "act {}", "acted", "Done.", "VIP", "two"]


def test_reject_and_a_full_queue(chat, configure):
    configure(MAX_QUEUED_TURNS=1)
    agentkit.send(chat, "active", if_busy="reject")
    with pytest.raises(Conflict, match="busy"):
        agentkit.send(chat, "no", if_busy="reject")
    agentkit.send(chat, "queued")
    with pytest.raises(LimitExceeded, match="MAX_QUEUED_TURNS"):
        agentkit.send(chat, "no")
    assert chat.turns.count() == 2


def test_interrupt_cancels_the_active_turn_and_runs(agent, model, chat):
    agent(doing(lambda ctx: agentkit.send(chat, "stop", if_busy="interrupt")))
    model.will(call("act"))
    agentkit.send(chat, "hi")
    drain()
    assert [turn.status for turn in chat.turns.all()] == ["cancelled", "completed"]


def test_a_steering_turn_is_absorbed_after_the_open_calls_and_ends_with_its_host(agent, model, chat):
    agent(doing(lambda ctx: agentkit.send(chat, "in red", if_busy="steer", idempotency_key="k")))
    model.will([call("act"), call("act")], Raw(401))
    host = agentkit.run(chat, "paint it")
    steering = chat.turns.last()
    assert [role for role, _ in model.prompts[1].items] == ["user", "call", "call", "result", "result", "user"]
    assert steering.absorbed_by == host
    assert steering.status == "failed"
    assert steering.error == host.error

    agentkit.retry(steering)
    drain()
    assert [(turn.status, turn.output_text) for turn in chat.turns.all()] == [("completed", "Done.")] * 2
    assert model.prompts[2].texts("user") == ["paint it", "in red"]
    assert_sound()


def test_a_steering_turn_that_comes_too_late_runs_by_itself(model, chat):
    model.will(lambda prompt: in_thread(agentkit.send, chat, "in red", if_busy="steer").result() and "Painted.")
    agentkit.send(chat, "paint it")
    drain()
    assert [(turn.output_text, turn.absorbed_by) for turn in chat.turns.all()] == [("Painted.", None), ("Done.", None)]


def test_an_idempotency_key_gives_the_same_turn_and_refuses_another_body(chat):
    turn = agentkit.send(chat, "hi", idempotency_key="k", if_busy="reject")
    assert agentkit.send(chat, "hi", idempotency_key="k", if_busy="reject") == turn
    assert agentkit.send(chat, "hi", idempotency_key="K") != turn
    with pytest.raises(IdempotencyMismatch):
        agentkit.send(chat, "bye", idempotency_key="k")


def test_one_task_delivered_twice_at_once_and_again_later_calls_the_model_once(chat, model):
    turn = agentkit.send(chat, "hi")
    at_once([lambda: advance_turn(turn.pk)] * 4)
    advance_turn(turn.pk)
    advance_turn("turn_that_never_was")
    assert fresh(turn).status == "completed"
    assert len(model.prompts) == 1


def test_the_sequence_stays_gapless_under_concurrent_writers(chat):
    writers = [lambda: [agentkit.add_message(chat, "note") for _ in range(10)]] * 4
    at_once([*writers, *[lambda: agentkit.run(chat, "hi")] * 4])
    queued()
    assert [message.sequence for message in chat.messages.all()] == list(range(1, 49))


def test_the_database_itself_refuses_two_active_turns_or_two_results(agent, model, chat):
    agent(doing(lambda ctx: None))
    model.will(call("act"))
    result = agentkit.run(chat, "hi").messages.get(role="tool")
    agentkit.send(chat, "active")
    for breach in (
        lambda: Turn.objects.create(conversation=chat, sequence=9, active=True),
        lambda: Message.objects.create(
            conversation=chat, sequence=9, kind="tool_result", tool_execution=result.tool_execution
        ),
        lambda: Message.objects.create(conversation=chat, sequence=1),
        lambda: Turn.objects.filter(active=True).update(status="completed"),
    ):
        with pytest.raises(IntegrityError), transaction.atomic():
            breach()


def test_cancelling_a_conversation_ends_every_turn_that_is_active_or_queued(chat, model):
    turns = [agentkit.send(chat, text) for text in ("One", "Two", "Three")]
    for _ in range(2):
        agentkit.cancel(chat)
    drain()

    assert [fresh(turn).status for turn in turns] == ["cancelled"] * 3
    assert model.prompts == []
    assert agentkit.run(chat, "Four").status == "completed"
