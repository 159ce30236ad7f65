"""The same pages on a large database and on one a tenth its size."""

from argparse import Namespace
from statistics import median

from benchmarks.harness import report
from benchmarks.harness.deployment import Deployment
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
            samples: dict[Deployment, list[float]] = {small: [], large: []}
            for site in report.interleaved([small, large], WARM_UP + rounds):
                samples[site].append(1000 * site.console.call("visit", name))
            before, after = (median(values[WARM_UP:]) for values in samples.values())
            report.at_most(f"{name:<41}{before:>7.1f} ->{after:>7.1f} ms", after / before, 2, "x")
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
