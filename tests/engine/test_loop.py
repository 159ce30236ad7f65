import asyncio
import re
import threading
import time

import pytest
from asgiref.sync import sync_to_async
from django.db import connection, connections, transaction
from django.test import TestCase

import agentkit
from agentkit import Budget, ToolContext, ToolError, signals, tool
from agentkit.exceptions import InTransaction, InvalidInput, TurnFailed
from agentkit.models import Snapshot, Turn
from tests.project.desk.models import Effect, Ticket
from tests.support.helpers import assert_sound, drain, fresh, queued, statuses, transcript
from tests.support.provider import Call, Raw, Reply, call


@tool(effect="read")
def add(a: int, b: int) -> int:
    return a + b


def test_a_turn_leaves_its_whole_story_in_rows(agent, model, chat):
    agent(add)
    model.will(call("add", a=1, b=2), "It is 3.")
    turn = agentkit.send(chat, "1+2?")
    assert turn.status == "pending"
    assert model.prompts == []
    drain()

    turn = agentkit.wait_for(turn).raise_for_status()
    assert turn.output_text == "It is 3."
    assert turn.model == "fake:m"
    assert turn.error is None
    assert turn.context_message_sequence == 1
    assert transcript(chat) == [("user", "1+2?"), ("assistant", ""), ("tool", "3"), ("assistant", "It is 3.")]
    execution = turn.tool_executions.get()
    assert execution.tool_call_id == "call_0"
    assert execution.arguments == {"a": 1, "b": 2}
    assert execution.result == 3
    assert turn.usage["input_tokens"] == 20
    assert turn.usage["output_tokens"] == 10
    rows = {
        "conv": chat,
        "turn": turn,
        "msg": turn.messages.first(),
        "tool": execution,
        "call": turn.model_calls.first(),
    }
    assert all(re.fullmatch(rf"{prefix}_[0-9a-f]{{24}}", row.pk) for prefix, row in rows.items())
    assert_sound()


def test_a_tool_learns_who_it_works_for_and_the_model_cannot_say(agent, model, owner):
    seen = []

    @tool
    def look(ctx: ToolContext) -> None:
        seen.append((ctx.user, ctx.tenant, ctx.subject, ctx.conversation, ctx.turn, ctx.idempotency_key))

    ticket = Ticket.objects.create()
    model.will([call("look", ctx={"user": "admin"}), call("look")])
    turn = agentkit.run(agent(look), "hi", owner=owner, tenant="acme", subject=ticket)
    assert seen == [(owner, "acme", ticket, turn.conversation, turn, turn.tool_executions.last().pk)]


@pytest.mark.parametrize(
    ("asked", "code", "told"),
    [
        (call("ad"), "unknown_tool", "Did you mean 'add'?"),
        (call("no such tool!"), "unknown_tool", "The choices are: add, balk."),
        (call("add", a="x"), "invalid_arguments", "a: Input should be a valid integer"),
        (Call("add", "[1, 2]"), "invalid_arguments", "not a JSON object"),
        (Call("add", "{a: 1"), "invalid_arguments", "Expecting property name"),
        (call("balk"), "tool_error", "Error: Out of stock."),
    ],
)
def test_a_mistake_goes_back_to_the_model_to_act_on(agent, model, asked, code, told):
    @tool
    def balk():
        raise ToolError("Out of stock.")

    model.will(asked)
    turn = agentkit.run(agent(add, balk), "hi")
    assert turn.status == "completed"
    assert statuses(turn) == ["failed"]
    assert turn.tool_executions.get().error["code"] == code
    assert told in model.prompts[1].results[0]


def test_any_other_exception_is_for_staff_alone(agent, model, caplog):
    model.will(call("bug"))
    turn = agentkit.run(agent(tool(lambda: {}["password"], name="bug")), "hi")
    assert turn.status == "completed"
    assert model.prompts[1].results == ["Error: The tool failed."]
    assert "KeyError: 'password'" in turn.tool_executions.get().error_detail
    assert "KeyError: 'password'" in caplog.text


@pytest.mark.parametrize(
    ("budget", "code", "done"),
    [
        (Budget(steps=2), "budget_steps", ["completed"] * 4),
        (Budget(tool_calls=3), "budget_tool_calls", ["completed"] * 3 + ["cancelled"]),
        (Budget(tokens=30), "budget_tokens", ["completed"] * 4),
    ],
)
def test_reaching_a_limit_fails_the_turn_and_keeps_what_was_done(agent, model, budget, code, done):
    model.default = [call("add", a=1, b=1)] * 2
    turn = agentkit.run(agent(add, budget=budget), "hi")
    assert turn.status == "failed"
    assert turn.error["code"] == code
    assert statuses(turn) == done
    with pytest.raises(TurnFailed, match=code):
        turn.raise_for_status()
    model.default = "ok"
    assert agentkit.run(turn.conversation, "again").status == "completed"


def test_the_time_budget_covers_tools_and_model_calls(agent, model):
    bot = agent(tool(lambda: time.sleep(0.6), name="slow"), budget=Budget(seconds=0.5))
    model.will(call("slow"), Reply(["a"], before={0: threading.Event()}))
    in_tool = agentkit.run(bot, "hi")
    in_call = agentkit.run(bot, "hi")
    assert in_tool.error["code"] == "budget_seconds"
    assert statuses(in_tool) == ["completed"]
    assert in_call.error["code"] == "budget_seconds"


def test_adjacent_reads_run_together_and_writes_in_order(agent, model):
    together = threading.Barrier(2, timeout=10)
    order = []
    read = tool(lambda: order.append(together.wait() * 0), name="read", effect="read")
    write = tool(lambda: order.append(1), name="write")
    model.will([call("write"), call("read"), call("read"), call("write")])
    assert statuses(agentkit.run(agent(read, write), "hi")) == ["completed"] * 4
    assert order == [1, 0, 0, 1]


def test_instructions_are_fixed_for_a_turn_and_stored_once_while_they_stay(agent, model, chat, configure):
    configure(TIME_SLICE=0)
    moods = iter(["calm", "calm", "cross"])
    agent(add, instructions=lambda ctx: f"{ctx.user} is {next(moods)}")
    model.will(call("add", a=1, b=1))
    for _ in range(3):
        agentkit.run(chat, "hi")
    assert [prompt.system for prompt in model.prompts] == ["owner is calm"] * 3 + ["owner is cross"]
    assert Snapshot.objects.count() == 2


def test_instructions_that_raise_fail_the_turn_without_showing_why(agent):
    turn = agentkit.run(agent(instructions=lambda ctx: {}["secret"]), "hi")
    assert turn.error["code"] == "internal_error"
    assert "secret" not in str(turn.error)
    assert "secret" in turn.error_detail


def test_a_turn_is_dispatched_on_commit_and_never_after_a_rollback(chat, configure):
    configure(QUEUE="agents")
    with transaction.atomic():
        agentkit.send(chat, "lost")
        transaction.set_rollback(True)
    with transaction.atomic():
        turn = agentkit.send(chat, "kept")
        assert queued("agents") == []
    assert queued("agents") == [turn.pk]
    assert queued() == []
    assert turn.sequence == 1


def test_wait_for_returns_the_unfinished_turn_on_a_timeout(chat):
    turn = agentkit.wait_for(agentkit.send(chat, "hi"), timeout=0.02)
    with pytest.raises(TurnFailed, match="is pending"):
        turn.raise_for_status()


def test_run_and_wait_for_refuse_a_transaction(chat):
    turn = agentkit.send(chat, "hi")
    with transaction.atomic():
        with pytest.raises(InTransaction):
            agentkit.run("bot", "hi")
        with pytest.raises(InTransaction):
            agentkit.wait_for(turn)


def test_run_drives_earlier_turns_sends_nothing_and_keeps_the_connection(chat):
    first = agentkit.send(chat, "one")
    queued()
    before = connection.connection
    assert agentkit.run(chat, "two").status == "completed"
    assert fresh(first).status == "completed"
    assert queued() == []
    assert connection.connection is before or getattr(connection, "pool", None)


def test_run_returns_a_failed_turn(model):
    model.will(Raw(401))
    assert agentkit.run("bot", "hi").status == "failed"


@pytest.mark.parametrize("text", ["", " \n", None, "x" * 500_001], ids=lambda text: repr(text)[:8])
def test_bad_input_is_refused_and_leaves_nothing(text):
    with pytest.raises(InvalidInput, match="input"):
        agentkit.run("bot", text)
    assert not agentkit.models.Conversation.objects.exists()


def test_saving_a_conversation_that_was_loaded_earlier_does_not_break_it(chat):
    agentkit.run(chat, "hi")
    chat.title = "Renamed"
    chat.save()
    assert agentkit.run(chat, "again").sequence == 2
    assert fresh(chat).title == "Renamed"


def test_signals_come_after_the_commit_and_a_bad_receiver_breaks_nothing(agent, model):
    heard = []

    def receiver(signal, turn=None, execution=None, **_):
        row = turn or execution
        heard.append((type(row).__name__, row.status, connection.in_atomic_block))
        raise RuntimeError

    every = [signals.turn_started, signals.tool_started, signals.tool_finished, signals.turn_finished]
    for signal in every:
        signal.connect(receiver)
    model.will(call("write"))
    try:
        assert agentkit.run(agent(tool(lambda: 1, name="write", effect="atomic")), "hi").status == "completed"
    finally:
        for signal in every:
            signal.disconnect(receiver)
    assert heard == [
        ("Turn", "running", False),
        ("ToolExecution", "running", False),
        ("ToolExecution", "completed", False),
        ("Turn", "completed", False),
    ]


def test_the_verbs_have_async_versions():
    async def story():
        conversation = await agentkit.astart("bot")
        await agentkit.aadd_message(conversation, "note")
        turn = await agentkit.acancel(await agentkit.asend(conversation, "hi"))
        await agentkit.aretry(turn)
        await agentkit.arun(conversation, "again")
        turn = await agentkit.await_for(turn)
        await sync_to_async(connections.close_all)()
        return turn

    assert asyncio.run(story()).output_text == "Done."


def test_run_works_inside_a_test_case(agent, model):
    write = tool(lambda: Effect.objects.create().pk, name="write", effect="atomic", timeout=5)
    read = tool(lambda: Effect.objects.count(), name="read", effect="read")
    model.will([call("write"), call("read"), call("read")])
    atomics = TestCase._enter_atomics()
    try:
        assert agentkit.run(agent(write, read), "hi").tool_executions.last().result == 1
    finally:
        TestCase._rollback_atomics(atomics)
    assert not Turn.objects.exists()


def test_a_reply_with_too_many_calls_runs_none(agent, model, configure):
    configure(MAX_CALLS_A_REPLY=2)
    model.will([call("one")] * 3)
    turn = agentkit.run(agent(tool(lambda: 1, name="one")), "hi")
    assert "MAX_CALLS_A_REPLY" in turn.error["message"]
    assert turn.tool_executions.count() == 0
