"""The same pages on a large database and on one a tenth its size."""

from argparse import Namespace

from benchmarks.harness import report
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.scaling import compare_sizes
from benchmarks.harness.script import Script

SCRIPT = Script(steps=4)  # ten messages
CONVERSATIONS_A_USER = 100
DAYS = 365  # for both, so the large one also has ten times the rows in any period
WARM_UP = 2


def run(options: Namespace) -> None:
    total = 3000 if options.quick else 100_000
    rounds = options.rounds or (3 if options.quick else 15)
    with Deployment() as small, Deployment() as large:
        _seed(small, total // 10)
        names = _seed(large, total)
        for name in names:
            compare_sizes(name, small, large, "visit", name, warm_up=WARM_UP, rounds=rounds)
        # The timed sweeps found nothing. This shows that they would have.
        report.expect("sent turns that a sweep finds", large.console.call("count_swept"), WARM_UP + rounds)


def _seed(site: Deployment, total: int) -> list[str]:
    report.expect("the first turn", site.console.call("run", "plain", str(SCRIPT)), ["completed", SCRIPT.answer])
    site.console.call("multiply", total, total * 9 // 10 // CONVERSATIONS_A_USER, DAYS)
    each = {"conversation": 1, "turn": 1, "message": 10, "toolexecution": SCRIPT.steps, "modelcall": SCRIPT.steps + 1}
    counts = {table: site.database.value(f"SELECT count(*) FROM agentkit_{table}") for table in each}
    report.expect("rows", counts, {table: total * rows for table, rows in each.items()})
    print("  " + ", ".join(f"{count:,} {table}s" for table, count in counts.items()), flush=True)
    return list(site.console.call("prepare"))
