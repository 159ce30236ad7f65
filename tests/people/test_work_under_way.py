"""What becomes of an agent's unfinished work when a person takes over."""

import threading

import pytest
from django.db import connection

import agentkit
from agentkit import Approval, ToolContext, Wait, tool
from agentkit.exceptions import Conflict
from tests.people.said import said_in
from tests.project.desk.models import Effect
from tests.support.helpers import assert_sound, drain, eventually, fresh, in_thread, statuses
from tests.support.provider import Raw, Reply, call


def pay(ctx: ToolContext):
    Effect.objects.create(key=ctx.idempotency_key)
    return "Paid."


@pytest.mark.parametrize("if_busy", ["queue", "steer"])
def test_what_was_queued_is_cancelled_but_can_still_be_read(chat, model, clerk, if_busy):
    turns = [agentkit.send(chat, text, if_busy=if_busy) for text in ("One", "Two", "Three")]
    agentkit.take_over(chat, by=clerk)
    drain()

    assert [fresh(turn).status for turn in turns] == ["cancelled"] * 3
    assert said_in(chat) == [("user", "One"), ("user", "Two"), ("user", "Three")]
    assert model.prompts == []
    assert_sound()


def test_a_reply_in_flight_adds_no_word_and_asks_for_no_tool(agent, chat, model, clerk):
    agent(tool(pay, effect="atomic"))
    gate = threading.Event()
    model.will(Reply(["I will ", "pay."], [call("pay")], before={1: gate}))
    turn = agentkit.send(chat, "Pay me.")
    working = in_thread(drain)
    eventually(lambda: model.prompts)

    agentkit.take_over(chat, by=clerk)
    gate.set()
    working.result(60)

    assert said_in(chat) == [("user", "Pay me.")]
    assert statuses(turn) == []
    assert not Effect.objects.exists()


def test_a_refund_that_awaited_approval_can_not_be_approved_afterwards(agent, chat, model, clerk, owner):
    agent(tool(pay, effect="atomic", approval=Approval()))
    model.will(call("pay"))
    execution = agentkit.run(chat, "Pay me.").tool_executions.get()
    agentkit.take_over(chat, by=clerk)

    with pytest.raises(Conflict):
        agentkit.approve(execution, by=owner)
    assert fresh(execution).error["code"] == "not_run"


def test_a_sub_agent_stops_too_and_its_conversation_can_not_be_taken_over(agent, chat, model, clerk):
    agent(sub_agents=[agent(tool(pay, approval=Approval()), name="cashier")])
    model.will(call("cashier", task="Pay."), call("pay"))
    turn = agentkit.send(chat, "Pay me.")
    drain()
    child = turn.children.get()

    with pytest.raises(Conflict, match="at its top"):
        agentkit.take_over(child.conversation, by=clerk)
    agentkit.take_over(chat, by=clerk)
    assert fresh(child).status == "cancelled"


def test_a_turn_from_before_a_person_came_can_not_be_retried(chat, model, clerk):
    model.will(Raw(400))
    failed = agentkit.run(chat, "Hi")
    for change_hands in (agentkit.take_over, agentkit.hand_back):
        change_hands(chat, by=clerk)
        with pytest.raises(Conflict, match="a person"):
            agentkit.retry(failed)


def test_a_background_call_goes_on_and_the_agent_hears_of_it_after_handing_back(agent, chat, model, clerk, staff):
    refund = tool(pay, effect="atomic", background=True, approval=Approval(permission="desk.approve"))
    agent(refund, tool(lambda: Wait(3600), name="ship", background=True))
    model.will([call("pay"), call("ship")], "Asked.")
    paying, shipping = agentkit.run(chat, "Pay me.").tool_executions.all()
    agentkit.take_over(chat, by=clerk)
    agentkit.approve(paying, by=staff)
    drain()
    agentkit.cancel(shipping)
    drain()

    assert fresh(paying).status == "completed"
    assert len(model.prompts) == 2
    assert_sound()

    for _ in range(2):  # it is told once, however often the conversation changes hands
        agentkit.hand_back(chat, by=clerk)
        drain()
        agentkit.take_over(chat, by=clerk)
    told = [text for text in model.prompts[-1].texts("user") if text.startswith("[This is not from")]
    assert len(model.prompts) == 4
    assert '"outcome":"Paid."' in told[0]
    assert '"status":"cancelled"' in told[1]
    assert len(told) == 2
    assert_sound()


def test_an_outcome_that_was_queued_when_a_person_came_still_reaches_the_agent(agent, chat, model, clerk):
    agent(tool(lambda: Wait(3600), name="ship", background=True))
    model.will(call("ship"), "Asked.")
    shipping = agentkit.run(chat, "Ship it.").tool_executions.get()
    drain()
    agentkit.send(chat, "Well?")
    agentkit.resolve(shipping, "Label 7.")
    agentkit.take_over(chat, by=clerk)
    drain()
    agentkit.hand_back(chat, by=clerk)
    agentkit.run(chat, "Thanks.")

    assert sum("Label 7." in text for text in model.prompts[-1].texts("user")) == 1
    assert_sound()


@pytest.mark.parametrize(("effect", "status", "effects"), [("atomic", "cancelled", 0), ("external", "interrupted", 1)])
def test_a_tool_that_is_running_is_rolled_back_if_it_can_be(agent, chat, model, clerk, effect, status, effects):
    if effect == "atomic" and connection.vendor == "sqlite":
        pytest.skip("SQLite has one writer")

    def pay_as_somebody_comes(ctx: ToolContext):
        pay(ctx)
        in_thread(agentkit.take_over, fresh(chat), by=clerk).result(60)

    agent(tool(pay_as_somebody_comes, name="pay", effect=effect))
    model.will(call("pay"))

    assert statuses(agentkit.run(chat, "Pay me.")) == [status]
    assert Effect.objects.count() == effects
