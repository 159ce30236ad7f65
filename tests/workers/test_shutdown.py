"""Deploys. The lease is far longer than these tests wait, so no sweep can be what moves a turn."""

import pytest

from tests.support.helpers import assert_sound, fresh, statuses
from tests.support.provider import call
from tests.support.turns import by_input, effects, ended, reasons, send, until

pytestmark = pytest.mark.services


def test_a_warm_shutdown_hands_each_turn_to_another_worker_at_its_next_step(start_worker, pool, model, new_gate):
    quick = new_gate()
    slow = new_gate()
    onward = new_gate()
    onward.open()
    model.default = by_input(
        Quick=[call("external", note="quick", gate=quick.path), call("external", gate=onward.path)],
        Slow=[call("external", note="slow", gate=slow.path), call("external", gate=onward.path)],
    )
    old = start_worker(pool=pool)
    turns = [send("Quick"), send("Slow")]
    until(lambda: quick.entrants() and slow.entrants())
    new = start_worker(pool="threads")

    old.terminate()
    until(lambda: "Warm shutdown" in old.log)
    quick.open()

    # The old worker is still busy with the slow turn, and must not be sitting on the quick one's message.
    assert ended(turns[0]).status == "completed"
    assert fresh(turns[1]).status == "running"
    slow.open()
    assert ended(turns[1]).status == "completed"
    assert old.wait() == 0
    assert onward.entrants() == [new.pid] * 2
    for turn in turns:
        assert reasons(turn) == ["ready", "claimed", "shutdown", "claimed", ""]
        assert statuses(turn) == ["completed"] * 2
    assert len(effects("quick")) == 1
    assert len(effects("slow")) == 1
    assert_sound()


def test_a_turn_handed_back_by_the_only_worker_continues_when_its_successor_starts(start_worker, pool, model, gate):
    model.works_through(call("external", gate=gate.path), "Done.")
    old = start_worker(pool=pool)
    turn = send()
    until(gate.entrants)

    old.terminate()
    until(lambda: "Warm shutdown" in old.log)
    gate.open()

    assert old.wait() == 0
    assert fresh(turn).status == "pending"
    assert fresh(turn).recoveries == 0
    assert statuses(turn) == ["completed"]
    start_worker(pool=pool)
    assert ended(turn).status == "completed"
    assert len(model.prompts) == 2
