"""A third kind of suspension, defined here, runs with no change to the runner."""

from datetime import datetime, timedelta

import pytest
from django.utils import timezone

import agentkit
from agentkit import Approval, tool
from agentkit.engine import suspensions
from agentkit.engine.suspensions.base import Suspension
from agentkit.engine.transitions.executions import Result
from agentkit.models import ToolExecution, Turn
from tests.support.helpers import assert_sound, drain, fresh, statuses, sweep
from tests.support.provider import call


class Timer(Suspension):
    """A tool returns `{"until": time}`, and its tool call is completed at that time."""

    waits_for = "timer"
    is_under_way = True

    def holds(self, execution):
        return execution.effect == "timer"

    def deadline(self, execution):
        return datetime.fromisoformat(execution.result)

    def result_at_deadline(self, execution):
        return Result(ToolExecution.Status.COMPLETED, "Time is up.")

    def suspend_on_return(self, execution, result):
        if not isinstance(result.value, dict):
            return False
        execution.write(status=ToolExecution.Status.PENDING, effect="timer", result=result.value["until"])
        return True


@pytest.fixture(autouse=True)
def timers(monkeypatch):
    monkeypatch.setattr(suspensions, "KINDS", [*suspensions.KINDS, Timer()])


def let_the_time_come():
    past = timezone.now() - timedelta(minutes=1)
    ToolExecution.objects.filter(effect="timer").update(result=past.isoformat())
    Turn.objects.update(wake_at=past)
    sweep()
    drain()


@pytest.mark.parametrize("effect", ["read", "atomic", "external"])
def test_a_new_kind_parks_its_turn_until_its_deadline_and_holds_up_later_tool_calls(agent, model, chat, effect):
    until = timezone.now() + timedelta(hours=1)
    ran = []

    @tool(effect=effect)
    def remind():
        ran.append("remind")
        return {"until": until.isoformat()}

    agent(remind, tool(lambda: ran.append("after"), name="after"))
    model.will([call("remind"), call("after")], lambda prompt: prompt.results[0])
    turn = agentkit.send(chat, "Remind me.")
    drain()

    turn = fresh(turn)
    assert turn.status == "waiting"
    assert turn.timeline[-1]["reason"] == "timer"
    assert turn.wake_at == until
    assert ran == ["remind"]

    let_the_time_come()
    assert fresh(turn).output_text == "Time is up."
    assert ran == ["remind", "after"]
    assert_sound()


def test_one_tool_call_can_be_suspended_in_two_ways_in_turn(agent, model, chat, owner):
    until = timezone.now() + timedelta(hours=1)
    agent(tool(lambda: {"until": until.isoformat()}, name="remind", approval=Approval()))
    model.will(call("remind"), "Done.")
    turn = agentkit.run(chat, "Remind me.")
    agentkit.approve(turn.tool_executions.get(), by=owner)
    drain()
    let_the_time_come()

    turn = fresh(turn)
    assert [entry["reason"] for entry in turn.timeline if entry.get("status") == "waiting"] == ["approval", "timer"]
    assert statuses(turn) == ["completed"]
    assert turn.output_text == "Done."
