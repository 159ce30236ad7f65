"""A parent is woken when it can go on, so its cost grows in proportion to its children."""

import random
import threading
from datetime import timedelta

import pytest

import agentkit
from agentkit import Approval, Budget, reasoning, tool
from agentkit.models import Turn
from agentkit.tasks import advance_turn
from tests.engine.children import by_instructions, helper
from tests.engine.counting import database_work
from tests.support.helpers import age, assert_sound, at_once, drain, eventually, fresh, queued, statuses, sweep
from tests.support.provider import Raw, Reply, call

ORDERS = {"as asked": lambda ids: None, "last first": list.reverse, "shuffled": random.Random(0).shuffle}


def tasks(count):
    return [call("helper", task=str(number)) for number in range(count)]


def wakings(turn):
    return sum(entry.get("reason") == "woken" for entry in fresh(turn).timeline)


def cost_of(model, count, arrange):
    """The parent's worker is eager: it takes the parent as soon as that is sent."""
    by_instructions(model, boss=[tasks(count), "All done."], helper=["Helped."])
    turn = agentkit.send(agentkit.start("bot"), "hi")
    with database_work() as cost:
        advance_turn(*queued())
        arrange(children := queued())
        for child in children:
            advance_turn(child)
            drain()
    assert fresh(turn).output_text == "All done."
    assert model.prompts[-1].results == ["Helped."] * count
    return cost


@pytest.mark.slow
@pytest.mark.parametrize(("order", "tokens"), [("as asked", None), ("last first", None), ("shuffled", 10**6)])
def test_ten_times_the_children_take_at_most_twelve_times_the_queries_and_rows(agent, model, order, tokens):
    agent(instructions="boss", sub_agents=[helper()], budget=Budget(tokens=tokens))
    small, large = (cost_of(model, count, ORDERS[order]) for count in (10, 100))
    assert large.queries <= 12 * small.queries
    assert large.rows <= 12 * small.rows


def test_children_that_end_at_the_same_moment_wake_their_parent_once(agent, model, chat):
    agent(instructions="boss", sub_agents=[helper()])
    by_instructions(model, boss=[tasks(3), "All done."], helper=["Helped."])
    turn = agentkit.send(chat, "hi")
    advance_turn(*queued())
    at_once([lambda child=child: advance_turn(child) for child in queued()])
    assert queued() == [turn.pk]
    assert wakings(turn) == 1


@pytest.mark.slow
@pytest.mark.parametrize("end", [agentkit.cancel, lambda child: child.conversation.delete()])
def test_a_last_child_that_is_cancelled_or_deleted_wakes_its_parent(agent, model, chat, end):
    agent(instructions="boss", sub_agents=[helper()])
    by_instructions(model, boss=[tasks(2), "All done."], helper=["Helped."])
    turn = agentkit.send(chat, "hi")
    advance_turn(*queued())
    first, last = queued()
    advance_turn(first)
    end(Turn.objects.get(pk=last))
    drain()
    assert fresh(turn).output_text == "All done."


@pytest.fixture
def approval_between(agent, model, chat):
    """Two children are under way. After them come a call that waits for approval, and a third delegation."""
    refund = tool(lambda: "refunded", name="refund", approval=Approval(expires_after=timedelta(hours=1)))
    agent(refund, instructions="boss", sub_agents=[helper()])
    by_instructions(model, boss=[[*tasks(2), call("refund"), *tasks(1)], "All done."], helper=["Helped."])
    turn = agentkit.send(chat, "hi")
    advance_turn(*queued())
    return turn


@pytest.mark.slow
@pytest.mark.parametrize("ended_before", [0, 1, 2])
@pytest.mark.parametrize("is_eager", [True, False])
def test_an_approval_between_delegations_may_come_at_any_point(approval_between, owner, ended_before, is_eager):
    turn = approval_between
    children = queued()
    events = [lambda child=child: advance_turn(child) for child in children]
    events.insert(ended_before, lambda: agentkit.approve(turn.tool_executions.get(tool_name="refund"), by=owner))
    for event in events:
        event()
        if is_eager:
            drain()
    drain()
    assert fresh(turn).output_text == "All done."
    assert statuses(turn) == ["completed"] * 4
    assert_sound()


@pytest.mark.slow
def test_an_approval_behind_children_still_expires(approval_between):
    turn = approval_between
    drain()
    refund = turn.tool_executions.filter(tool_name="refund")
    refund.update(approval_expires_at=refund.get().created_at)
    age(3601)
    sweep()
    drain()
    assert statuses(turn) == ["completed", "completed", "denied", "completed"]


@pytest.mark.slow
def test_a_last_child_that_the_sweep_gives_up_on_wakes_its_parent(agent, model, chat):
    agent(instructions="boss", sub_agents=[helper()])
    by_instructions(model, boss=[tasks(2), "All done."], helper=["Helped."])
    turn = agentkit.send(chat, "hi")
    advance_turn(*queued())
    advance_turn(queued()[0])
    age()
    sweep("--no-resume")
    drain()
    assert fresh(turn).output_text == "All done."


@pytest.mark.slow
def test_the_tokens_of_grandchildren_count_against_the_root(agent, model):
    middle = helper(name="middle", sub_agents=[helper(tool(lambda: 1, name="one"))])
    by_instructions(model, boss=[call("middle", task="A")], middle=tasks(1), helper=[call("one")])
    turn = agentkit.run(agent(instructions="boss", sub_agents=[middle], budget=Budget(tokens=60)), "hi")
    assert turn.error["code"] == "budget_tokens"
    assert turn.totals()["calls"] == 4


@pytest.mark.slow
def test_a_nested_run_that_outlives_its_tool_does_not_cut_short_a_wait_to_retry(agent, model, chat):
    release = threading.Event()
    think = tool(lambda: reasoning.plan("a goal"), name="think", effect="read", timeout=1)
    agent(think, instructions="boss")
    model.will(call("think"))
    later = Raw(429, headers={"Retry-After": "120"})
    slowly = Reply(["No."], finish="refusal", before={0: release})
    model.default = lambda prompt: later if prompt.system == "boss" else slowly
    turn = agentkit.send(chat, "hi")
    drain()
    release.set()
    eventually(lambda: turn.children.get().has_ended)
    assert fresh(turn).status == "waiting"
