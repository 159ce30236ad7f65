"""What goes wrong. An aimed fault first holds a turn inside a tool, so that even a short run is sure to hit one."""

import os
import signal
import time

from django.db import connection

from agentkit.conf import settings
from agentkit.engine import dispatch
from agentkit.models import Delivery, Turn
from tests.project.desk.models import Ticket
from tests.support.helpers import fresh
from tests.support.processes import Gate


def hold_a_turn(run, effect):
    """Returns the turn, the gate that holds its tool, the worker, and the process in it that runs the tool."""
    gate = Gate(run.cluster.directory)
    load = run.load
    steps = load.call(effect, gate=gate.path), load.call("external"), load.call("atomic")
    turn = load.send(*steps, subject=Ticket.objects.create())
    load.send_up_to(run.quota)  # behind it, so that the fault finds other turns under way
    pid = run.wait_for(gate.entrants, f"{turn} to reach its tool")[-1]
    return turn, gate, run.cluster.worker_of(pid), pid


def any_moment(run):
    run.load.send_up_to(run.quota)
    time.sleep(run.random.uniform(0.1, 1))


def kill_a_worker(run):
    any_moment(run)
    run.cluster.replace(run.random.choice(run.cluster.workers))


def kill_inside_an_external_tool(run):
    _kill_inside(run, "external")


def kill_inside_an_atomic_tool(run):
    _kill_inside(run, "atomic")


def _kill_inside(run, effect):
    _, gate, worker, pid = hold_a_turn(run, effect)
    if pid == worker.pid:
        run.cluster.replace(worker)
    else:
        os.kill(pid, signal.SIGKILL)  # one prefork child, as when memory runs out
    gate.open()


def freeze_a_worker(run):
    any_moment(run)
    worker = run.random.choice(run.cluster.workers)
    worker.freeze()
    time.sleep(settings.STALE_AFTER * run.random.uniform(1.5, 2.5))
    worker.thaw()


def freeze_inside_an_external_tool(run):
    _freeze_inside(run, "external")


def freeze_inside_a_transaction(run):
    _freeze_inside(run, "atomic")


def _freeze_inside(run, effect):
    turn, gate, worker, _ = hold_a_turn(run, effect)
    claim = fresh(turn).claim
    worker.freeze()
    gate.open()
    # It wakes while its successor is at work, which is when it could do most harm.
    run.wait_for(lambda: (now := fresh(turn)).has_ended or now.claim not in ("", claim), f"a takeover of {turn}")
    worker.thaw()


def deliver_twice(run):
    any_moment(run)
    # The latest turns, whether they are queued, running, waiting or over.
    for turn_id in Turn.objects.order_by("-created_at").values_list("pk", flat=True)[:40]:
        dispatch.publish(turn_id)
        dispatch.publish(turn_id)
    for delivery_id in Delivery.objects.values_list("pk", flat=True):
        dispatch.publish(delivery_id, dispatch.DELIVERY_TASK_NAME)


def flush_the_broker(run):
    # With the workers paused, the new turns' messages are sure to be there to be lost.
    for worker in run.cluster.workers:
        worker.freeze()
    run.load.send_up_to(run.quota)
    run.cluster.broker.flush()
    for worker in run.cluster.workers:
        worker.thaw()


def restart_the_database(run):
    _, gate, _, _ = hold_a_turn(run, "atomic")
    connection.close()
    run.cluster.database.kill()
    gate.open()
    time.sleep(run.random.uniform(0, 2 * settings.STALE_AFTER))
    run.cluster.database.start()


FAULTS = [
    kill_a_worker,
    kill_inside_an_external_tool,
    kill_inside_an_atomic_tool,
    freeze_a_worker,
    freeze_inside_an_external_tool,
    freeze_inside_a_transaction,
    deliver_twice,
    flush_the_broker,
    restart_the_database,
]
