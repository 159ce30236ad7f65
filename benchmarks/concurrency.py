"""Many slow turns at once on one threads worker."""

import statistics
import time
from argparse import Namespace

import psutil

from benchmarks.harness import report
from benchmarks.harness.deployment import Deployment, pool_of
from benchmarks.harness.processes import wait_until
from benchmarks.harness.script import Script

CALLS = 3
# The first is the manual's. The smaller also limits how many threads compete with Celery's own for the interpreter.
POOL_SIZES = (16, 4)


def run(options: Namespace) -> None:
    count, seconds = (30, 1) if options.quick else (500, 5)
    print(f"  {count} turns, each of {CALLS} model calls of {seconds} s")
    for size in POOL_SIZES:
        print(f"\n  With a pool of {size} connections")
        # One thread more than there are turns, for the task that looks at the others.
        with Deployment() as site, site.worker("threads", count + 1, database=pool_of(size)) as worker:
            _hold(site, count)  # first, since it also has the worker start its threads and fill its pool
            ours = _race(site, psutil.Process(worker.process.pid), count, seconds)
            floor = _floor(site, psutil.Process(worker.process.pid), count, seconds)
            report.at_most("time against the floor", ours / floor, 1.15, "x")


def _floor(site: Deployment, worker: psutil.Process, count: int, seconds: int) -> float:
    script = Script(delay_ms=seconds * 1000)
    cpu_before = sum(worker.cpu_times()[:2])
    sent_at = site.console.call("dispatch", "bare_turn", count, str(script), CALLS)
    answers = "SELECT count(*) FROM project_note WHERE text = %s"
    wait_until("the bare turns", lambda: site.database.value(answers, script.answer) == count * CALLS, pause=0.25)
    took = time.monotonic() - sent_at
    report.figure("the floor, a bare task: time against the ideal", took / (CALLS * seconds), "x")
    report.figure("the floor's CPU time, a turn", 1000 * (sum(worker.cpu_times()[:2]) - cpu_before) / count, "ms")
    return took


def _race(site: Deployment, worker: psutil.Process, count: int, seconds: int) -> float:
    script = Script(steps=CALLS - 1, delay_ms=seconds * 1000)
    connections = []
    memory = []

    def sample() -> bool:
        connections.append(site.database.connections("worker"))
        memory.append(worker.memory_info().rss)
        return site.have_ended(sent["turns"])

    cpu_before = sum(worker.cpu_times()[:2])
    sent = site.console.call("send", str(script), count)
    wait_until("the turns to end", sample, seconds=300, pause=0.25)
    took = time.monotonic() - sent["at"]
    cpu = sum(worker.cpu_times()[:2]) - cpu_before
    site.finish(sent["turns"], script)
    report.expect("model requests", len(site.model.call("requests", script.key)), count * CALLS)
    report.expect("the worker's connections were seen", max(connections) > 0, True)

    report.figure("from the commit that sends them until the last has ended", took, "s")
    report.figure("the worker's CPU time, a turn", 1000 * cpu / count, "ms")
    report.figure("time against the ideal", took / (CALLS * seconds), "x")
    report.at_most("peak database connections", max(connections), 20)
    report.at_most("peak resident memory", max(memory) / 1e6, 400, "MB")
    return took


def _hold(site: Deployment, count: int) -> None:
    """In the race some turn is always between calls. Here the model keeps every one of them waiting."""
    script = Script(held=1)
    turns = site.console.call("send", str(script), count)["turns"]
    site.model.call("requests", script.key, count)
    held = []
    transactions = []
    for _ in range(9):
        time.sleep(0.2)
        transactions.append(site.database.open_transactions("worker"))
        held.append(site.ask_worker("held_connections")[1])
    site.model.call("release", script.key)
    site.finish(turns, script)

    report.at_most("during model calls: connections checked out by turns", max(each["tasks"] for each in held), 0)
    # The median leaves out a heartbeat that was caught in the act.
    report.at_most("during model calls: open transactions", statistics.median(transactions), 0)
    report.figure("during model calls: checked out by background threads", max(each["background"] for each in held))
