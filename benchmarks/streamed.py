"""Turns whose replies are typed, as a real model's are: what they cost a worker, and what a watcher sees meanwhile."""

import json
import random
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

import httpx
import psutil

from benchmarks.harness import report
from benchmarks.harness.contenders import PEERS, streaming_contender
from benchmarks.harness.databases import Database
from benchmarks.harness.deployment import Deployment, pool_of
from benchmarks.harness.model import DELTA_INTERVAL
from benchmarks.harness.processes import Child, wait_until
from benchmarks.harness.script import Script
from benchmarks.harness.watching import delays_of_deltas

REPLIES = 3
THREADS = "httpx threads"


@dataclass(frozen=True)
class Cost:
    cpu_ms: float  # for each turn
    against_ideal: float  # the time until the last has ended


Burst = Callable[[Script, int], Cost]


def run(options: Namespace) -> None:
    count, words = (10, 50) if options.quick else (100, 250)
    rounds = options.rounds or (1 if options.quick else 3)
    print(f"  Each turn is {REPLIES} replies of {words} chunks, at {1 / DELTA_INTERVAL:g} a second")
    script = Script(steps=REPLIES - 1, words=words)
    with Deployment() as site, site.worker("threads", 2 * count + 1) as worker, ExitStack() as stack:
        field: dict[str, Burst] = {"agentkit": partial(_burst_of_worker, site, worker)}
        entries = {THREADS: ("httpx", False)}
        for peer in (name for name in PEERS if name in options.only):
            entries |= {peer: (peer, True), f"{peer}, storing nothing": (peer, False)}
        for label, (name, is_durable) in entries.items():
            database = stack.enter_context(Database())
            child = stack.enter_context(streaming_contender(name, site.model_url, database, is_durable=is_durable))
            field[label] = partial(_burst_of_contender, child, database, is_durable)
        _compare(field, script, count, rounds)
        _check_published(site, replace(script, key=Script().key), count)

        costs = [field["agentkit"](script, 2 * count) for _ in range(rounds)]
        report.at_most(f"{2 * count} turns: time against the ideal", median(c.against_ideal for c in costs), 1.25, "x")
        with site.web("uvicorn") as (_, client):
            _watch_a_reply(site, client, 5)  # a process's first stream waits for imports and for Redis
            for others in (0, count, 2 * count):
                _watch(site, client, script, others, rounds)
    print("\n  With a pool of 4 connections in place of 16")
    with Deployment() as site, site.worker("threads", 2 * count + 1, database=pool_of(4)):
        site.run_turns(replace(script, words=10), 2 * count)
        with site.web("uvicorn") as (_, client):
            _watch_a_reply(site, client, 5)
            for others in (count, 2 * count):
                _watch(site, client, script, others, rounds)


def _compare(field: dict[str, Burst], script: Script, count: int, rounds: int) -> None:
    for burst in field.values():
        burst(replace(script, words=10), count)  # so that its threads, connections and imports are there
    samples = defaultdict(list)
    for name in report.interleaved(list(field), rounds):
        samples[name].append(field[name](script, count))
    cpu = {name: median(cost.cpu_ms for cost in costs) for name, costs in samples.items()}
    rows = [[name, cpu[name], median(cost.against_ideal for cost in samples[name])] for name in field]
    print()
    report.table([f"{count} turns at once, median of {rounds}", "ms of CPU a turn", "time against the ideal"], rows)
    print("  A peer's CPU includes handing each chunk to its reader. agentkit's ends at publishing to Redis.")
    print("  Redis and PostgreSQL are counted for nobody.\n")
    ours = cpu.pop("agentkit")
    report.at_most("CPU against the httpx threads", ours / cpu.pop(THREADS), 0.9, "x")
    if cpu:
        best = min(cpu, key=cpu.__getitem__)
        report.at_most(f"CPU against {best}", ours / cpu[best], 0.5, "x")


def _cost(script: Script, count: int, seconds: float, cpu_seconds: float) -> Cost:
    return Cost(1000 * cpu_seconds / count, seconds / (REPLIES * script.words * DELTA_INTERVAL))


def _burst_of_contender(child: Child, database: Database, is_durable: bool, script: Script, count: int) -> Cost:
    stored_before = database.row_bytes()
    result = child.call("burst", str(script), count)
    report.expect(f"the text of {child.module}", result["outcomes"], [[[script.streamed, script.answer], count]])
    report.expect(f"{child.module} stored something", database.row_bytes() > stored_before, is_durable)
    return _cost(script, count, result["seconds"], result["cpu"])


def _burst_of_worker(site: Deployment, worker: Child, script: Script, count: int) -> Cost:
    """Its CPU is the worker's and the sender's, since a peer does both in one process. Nobody watches."""
    processes = [psutil.Process(each.process.pid) for each in (worker, site.console)]
    cpu_before = sum(sum(each.cpu_times()[:2]) for each in processes)
    began = time.monotonic()
    sent = site.console.call("send", str(script), count)
    wait_until("the turns to end", lambda: site.have_ended(sent["turns"]), pause=0.1)
    seconds = time.monotonic() - began
    cpu = sum(sum(each.cpu_times()[:2]) for each in processes) - cpu_before
    site.finish(sent["turns"], script)
    return _cost(script, count, seconds, cpu)


def _check_published(site: Deployment, script: Script, count: int) -> None:
    """In a burst of its own, since listening takes CPU: the deltas on Redis add up to every turn's whole text."""
    replies: dict[str, dict[str, str]] = defaultdict(dict)  # by turn, and then by model call
    with site.redis.pubsub(ignore_subscribe_messages=True) as listener:
        listener.psubscribe("agentkit:*")
        turns = site.console.call("send", str(script), count)["turns"]
        while True:
            if message := listener.get_message(timeout=1):
                if delta := json.loads(message["data"]):
                    model_call, _, offset, text = delta
                    texts = replies[message["channel"].decode().removeprefix("agentkit:")]
                    texts[model_call] = texts.get(model_call, "")[:offset] + text
            elif site.have_ended(turns):
                break
    site.finish(turns, script)
    report.expect("the published text", {"".join(replies[turn].values()) for turn in turns}, {script.streamed})


def _watch(site: Deployment, client: httpx.Client, script: Script, others: int, rounds: int) -> None:
    """Four replies of a third of the length, one after another, during most of the other turns' time."""
    first_words = []
    delays = []
    cancels = []
    for _ in range(rounds):
        load = replace(script, key=Script().key)
        turns = site.console.call("send", str(load), others)["turns"]
        site.model.call("requests", load.key, others)
        for _ in range(4):
            seen = _watch_a_reply(site, client, script.words // 3)
            first_words.append(seen[0])
            delays += seen
            cancels.append(_time_cancel(site, client))
        if others:
            site.finish(turns, load)
    print(f"\n  What a watcher sees beside {others} other turns")
    report.figure("the first word, from the model to the client, median", median(first_words), "ms")
    report.figure("a delta, median", median(delays), "ms")
    report.at_most("a delta, p99", report.percentile(delays, 99), 150 if others else 50, "ms")
    report.figure("from a cancel until the model is hung up on, median", median(cancels), "ms")


def _watch_a_reply(site: Deployment, client: httpx.Client, deltas: int) -> list[float]:
    script = Script(held=1, deltas=deltas)
    (turn,) = site.console.call("send", str(script), 1)["turns"]
    site.model.call("requests", script.key, 1)
    release = partial(site.model.call, "release", script.key)
    return delays_of_deltas(client, f"/api/turns/{turn}/events/", deltas, release)


def _time_cancel(site: Deployment, client: httpx.Client) -> float:
    script = Script(words=500)
    (turn,) = site.console.call("send", str(script), 1)["turns"]
    site.model.call("requests", script.key, 1)
    time.sleep(random.uniform(0.1, 0.6))  # to any point between two of the worker's looks for revoked claims
    asked_at = time.monotonic()
    client.post(f"/api/turns/{turn}/cancel/").raise_for_status()
    return float(1000 * (site.model.call("hung_up_at", script.key) - asked_at))
