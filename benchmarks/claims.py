"""What it costs a worker to choose and claim a turn, as the backlog grows."""

from argparse import Namespace

from benchmarks.harness import report
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.scaling import compare_sizes

WARM_UP = 5
# For each way in which the backlog is shared, its turns a tenant (None for all), and the cases that are timed on it.
SHAPES = {
    "one tenant": (None, ["no limit", "a limit", "passing a full tenant"]),
    "100 turns a tenant": (100, ["no limit", "a limit"]),
}


def run(options: Namespace) -> None:
    total = 3000 if options.quick else 100_000
    rounds = options.rounds or (5 if options.quick else 101)
    print(f"  {total // 10:,} pending turns, and then {total:,}", flush=True)
    for shape, (each, cases) in SHAPES.items():
        with Deployment() as small, Deployment() as large:
            for site, count in ((small, total // 10), (large, total)):
                report.expect("pending turns", site.console.call("fill_lines", count, each), count)
            for case in cases:
                compare_sizes(f"{shape}, {case}", small, large, "time_claim", case, warm_up=WARM_UP, rounds=rounds)
