"""Time, storage and database work for a step: one model call and one tool call.

A turn of n steps ends with one more model call, for its answer. Its whole time is divided by n.
"""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from itertools import pairwise
from statistics import median
from typing import Any

from benchmarks.harness import report
from benchmarks.harness.contenders import PEERS, VARIANTS, Contender, contender
from benchmarks.harness.databases import Database
from benchmarks.harness.processes import Child
from benchmarks.harness.wire import Relay

CONTENDERS = ("agentkit", *VARIANTS, "floor", *PEERS)
SPEED_UPS = (2, 3.5)  # the targets for the short turn and the long one
LARGE_RESULT = 40_000
CAP = {"SPENDING_CAPS": [{"PER": "owner", "PERIOD": "day", "LIMIT": "1000000"}]}
KINDS = ("commits", "queries", "round trips")

Start = Callable[..., AbstractContextManager[Contender]]


def run(options: Namespace) -> None:
    sizes = (10, 30) if options.quick else (10, 100)
    rounds = options.rounds or (2 if options.quick else 15)
    with Child("benchmarks.harness.model") as model:
        model_url = model.call("listen")

        def start(name: str, database: Database, **more: Any) -> AbstractContextManager[Contender]:
            return contender(name, model, model_url, database, **more)

        with ExitStack() as stack:
            names = dict.fromkeys(options.only)
            field = {name: stack.enter_context(start(name, stack.enter_context(Database()))) for name in names}
            _compare(field, sizes, rounds)
        if "agentkit" in options.only:
            with Database() as database:
                _count_work(start, database, sizes[1])
                _count_copies(start, database)


def _compare(field: dict[str, Contender], sizes: tuple[int, int], rounds: int) -> None:
    for name, each in field.items():
        if versions := each.child.call("versions"):
            print(f"  {name}: {', '.join(versions)}")
    for each in field.values():
        for steps in (sizes[0], *sizes):  # the warm-up
            each.turn(steps)
    stored = {(name, steps): each.bytes_stored(steps) / 1000 for name, each in field.items() for steps in sizes}

    disk_before = {name: each.database.disk_bytes() for name, each in field.items()}
    samples = defaultdict(list)
    for name in report.interleaved(list(field), rounds):
        for steps in sizes:
            samples[name, steps].append(1000 * field[name].turn(steps)[0] / steps)
    ms = {key: median(values) for key, values in samples.items()}

    rows = []
    for name, each in field.items():
        disk = (each.database.disk_bytes() - disk_before[name]) / 1000 / (rounds * sum(sizes))
        rows.append([name, *(ms[name, steps] for steps in sizes), *(stored[name, steps] for steps in sizes), disk])
    header = [f"{unit} at {steps}" for unit in ("ms a step", "kB") for steps in sizes]
    print()
    report.table([f"median of {rounds}", *header, "kB a step on disk"], rows)
    print("  kB: the growth of all tables' live rows over one turn, as stored (compressed), without indexes.")
    print("  On disk: the growth of tables and indexes over the timed rounds, after VACUUM FULL.\n")
    if "agentkit" in field:
        _judge(ms, stored, sizes)


def _judge(ms: dict[tuple[str, int], float], kb: dict[tuple[str, int], float], sizes: tuple[int, int]) -> None:
    for steps, target in zip(sizes, SPEED_UPS, strict=True):
        ours = ms["agentkit", steps]
        if ("floor", steps) in ms:
            report.figure(f"{steps} steps: time against the floor", ours / ms["floor", steps], "x")
        if peers := {name: ms[name, steps] for name in PEERS if (name, steps) in ms}:
            best = min(peers, key=peers.__getitem__)
            report.at_least(f"{steps} steps: speed against the fastest peer, {best}", peers[best] / ours, target, "x")
        for name in (each for each in VARIANTS if "real" in each and (each, steps) in ms):
            report.at_most(f"  {name} against a plain step", ms[name, steps] / ours, 2, "x")
            if peers:
                report.at_most(f"  {name} against that peer's plain step", ms[name, steps] / peers[best], 1, "x")
    short, long = (kb["agentkit", steps] / steps for steps in sizes)
    for steps, each in zip(sizes, (short, long), strict=True):
        report.at_most(f"{steps} steps: stored a step, with the turn's own rows", each, 1.2, "kB")
    report.at_most("stored a step, the long turn against the short", long / short, 1, "x")
    print()


def _count_work(start: Start, database: Database, steps: int) -> None:
    """A step's work is what the server completes between two requests to the model."""
    counts = {}
    runs = {"floor": ("floor", {}), "agentkit": ("agentkit", {}), "under a cap": ("agentkit", {"agentkit": CAP})}
    runs["as in a real project"] = ("agentkit_real", {})
    with Relay(database.url) as relay:
        for label, (name, options) in runs.items():
            with start(name, database, via=relay.url, **options) as each:
                turns = [[relay.between(*span) for span in pairwise(each.turn(steps)[1])] for _ in range(5)]
            # Heartbeats fall on other steps in each turn, so the least of five leaves them out.
            counts[label] = {kind: [min(turn[step][kind] for turn in turns) for step in range(steps)] for kind in KINDS}
    report.expect("the floor's commits, which test the count", set(counts.pop("floor")["commits"]), {2})
    rows = [
        [label, *(f"{work[kind][0]} / {work[kind][-1]} / {max(work[kind])}" for kind in KINDS)]
        for label, work in counts.items()
    ]
    report.table([f"step 1 / step {steps} / most", *KINDS], rows)
    queries = counts["agentkit"]["queries"]
    report.at_most("commits a step", max(counts["agentkit"]["commits"]), 2)
    report.at_most("commits a step, under a spending cap", max(counts["under a cap"]["commits"]), 2)
    report.at_most(f"more queries at step {steps} than at step 1", queries[-1] - queries[0], 0)


def _count_copies(start: Start, database: Database, steps: int = 5) -> None:
    stored = {}
    for agent in ("plain", "large"):
        with start("agentkit", database, settings={"BENCH_AGENT": agent, "BENCH_LARGE_RESULT": LARGE_RESULT}) as each:
            stored[agent] = each.bytes_stored(steps)
    copies = (stored["large"] - stored["plain"]) / (steps * LARGE_RESULT)
    report.expect("the large result was stored whole", copies > 0.95, True)
    report.at_most(f"copies stored of a {LARGE_RESULT // 1000} kB result", round(copies, 1), 1)
