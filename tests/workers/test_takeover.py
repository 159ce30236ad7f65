"""Workers that die, and the sweep that every worker runs. There is no beat, and no test sweeps."""

import pytest
from django.db import connection

import agentkit
from agentkit.engine import dispatch
from tests.project.desk.models import Ticket
from tests.support.helpers import assert_sound, fresh, statuses
from tests.support.provider import call
from tests.support.turns import abandoned_turn, all_ended, by_input, effects, ended, reasons, send, until

pytestmark = [pytest.mark.services, pytest.mark.usefixtures("short_lease")]

# Atomic comes last: while it waits, it holds SQLite's one lock.
EFFECTS = ("external", "idempotent", "read", "atomic")


def test_after_a_kill_inside_each_kind_of_tool_another_worker_finishes_as_its_effect_allows(
    start_worker, pool, model, new_gate
):
    gates = {effect: new_gate() for effect in EFFECTS}
    turns = {}
    ticket = Ticket.objects.create()
    model.default = by_input(**{effect: [call(effect, note=effect, gate=gates[effect].path)] for effect in EFFECTS})
    victim = start_worker(pool=pool, slots=4)
    for effect in EFFECTS:
        turns[effect] = send(effect, subject=ticket if effect == "atomic" else None)
        until(gates[effect].entrants)

    victim.kill()
    for gate in gates.values():
        gate.open()
    start_worker(pool=pool)

    assert [turn.status for turn in all_ended()] == ["completed"] * 4
    outcomes = {
        effect: (statuses(turns[effect]), len(gates[effect].entrants()), len(effects(effect))) for effect in turns
    }
    assert outcomes == {  # its status, its runs, and the effects that stand
        "external": (["interrupted"], 1, 1),
        "idempotent": (["completed"], 2, 2),
        "read": (["completed"], 2, 2),
        "atomic": (["completed"], 2, 1),
    }
    assert len(set(effects("idempotent"))) == 1
    assert fresh(ticket).count == 1
    assert_sound()


def test_a_model_that_asks_again_for_the_call_that_killed_its_worker_is_refused(start_worker, model):
    refund = call("external", note="refund", die=True)
    model.works_through(refund, refund, "Someone must check.")
    start_worker()

    turn = ended(send())

    assert turn.status == "completed"
    assert [execution.error["code"] for execution in turn.tool_executions.all()] == ["interrupted", "repeated_call"]
    assert len(effects("refund")) == 1


def test_a_turn_that_keeps_killing_its_worker_ends_stale_and_the_conversation_goes_on(start_worker, model, configure):
    configure(MAX_RECOVERIES=2)
    calls = [call("external", note="before"), call("idempotent", note="fatal", die=True), call("read", note="after")]
    model.default = by_input(Go=[calls])
    start_worker()

    turn = ended(send("Go"))

    assert turn.status == "stale"
    assert statuses(turn) == ["completed", "interrupted", "cancelled"]
    assert [len(effects(note)) for note in ("before", "fatal", "after")] == [1, 3, 0]
    assert ended(agentkit.send(turn.conversation, "hi")).status == "completed"
    assert_sound()


def test_a_worker_sweeps_while_all_its_slots_are_busy(start_worker, pool, model, gate):
    model.default = by_input(Hold=[call("external", gate=gate.path)])
    start_worker(pool=pool, slots=1)
    busy = send("Hold")
    until(gate.entrants)

    orphan = abandoned_turn()

    until(lambda: "recovered" in reasons(orphan))
    assert fresh(busy).status == "running"
    assert fresh(orphan).status == "pending"
    gate.open()
    assert [turn.status for turn in all_ended()] == ["completed"] * 2


@pytest.mark.parametrize("connections", ["plain", "pooled"] if connection.vendor == "postgresql" else ["plain"])
def test_children_that_are_replaced_after_every_task_still_run_turns_and_sweep(
    start_worker, model, configure, connections
):
    configure(SWEEP_INTERVAL=4)  # longer than a child lives
    model.works_through([call("read"), call("read"), call("atomic", note="write")], "Done.")
    options = {"pool": {"min_size": 1, "max_size": 8}} if connections == "pooled" else None
    worker = start_worker("--max-tasks-per-child=1", database_options=options)
    turns = [send() for _ in range(2)]
    all_ended()

    orphan = abandoned_turn()
    sent = len(turns) + 1

    def is_recovered_amid_short_tasks():
        nonlocal sent
        while sent - worker.log.count(" succeeded in ") < 10:  # so that no child is ever idle, or lives for long
            sent += dispatch.publish(turns[0].pk)
        return "recovered" in reasons(orphan)

    until(is_recovered_amid_short_tasks)
    assert [turn.status for turn in all_ended()] == ["completed"] * 3
    assert len(effects("write")) == 3
    assert [line for line in worker.log.splitlines() if "sweep failed" in line or "ERROR/" in line] == []


def test_a_slow_tool_is_never_swept_while_its_worker_lives(start_worker, pool, model, gate):
    # On SQLite an atomic tool must be short.
    slow = ["external"] if connection.vendor == "sqlite" else ["external", "atomic"]
    model.default = by_input(**{effect: [call(effect, note=effect, gate=gate.path)] for effect in slow})
    start_worker(pool=pool, slots=3)
    turns = [send(effect) for effect in slow]
    until(lambda: len(gate.entrants()) == len(slow))

    for _ in range(2):  # each of these shows that a whole lease has passed, and that sweeps are running
        assert "recovered" in reasons(ended(abandoned_turn()))
    gate.open()

    for turn in turns:
        assert ended(turn).status == "completed"
        assert statuses(turn) == ["completed"]
        assert "recovered" not in reasons(turn)
    assert len(gate.entrants()) == len(slow)


def test_a_hung_turn_is_failed_at_its_time_budget_and_its_late_outcome_is_only_noted(start_worker, model, gate):
    model.default = by_input(Hang=[call("external", note="late", gate=gate.path)])
    start_worker(pool="threads")
    ended(send())  # so that the worker's first imports don't use up the budget

    turn = ended(send("Hang", agent="hasty"))

    assert turn.status == "failed"
    assert turn.error["code"] == "budget_seconds"
    assert statuses(turn) == ["interrupted"]
    gate.open()
    assert until(lambda: turn.tool_executions.get().late_outcome)["result"] == "did late"
    assert fresh(turn).status == "failed"
    assert statuses(turn) == ["interrupted"]
    assert_sound()
