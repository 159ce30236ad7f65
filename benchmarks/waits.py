"""What open waits cost while nothing happens, and how late a timer fires."""

from argparse import Namespace

from benchmarks.harness import report
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.scaling import compare_sizes
from benchmarks.harness.script import Script

SCRIPT = Script(steps=1)
WARM_UP = 2
SWEEP_INTERVAL = 2
TIMERS = 20


def run(options: Namespace) -> None:
    total = 3000 if options.quick else 100_000
    rounds = options.rounds or (3 if options.quick else 31)
    with Deployment() as small, Deployment() as large:
        _seed(small, total // 10)
        for name in _seed(large, total):
            compare_sizes(name, small, large, "visit", name, warm_up=WARM_UP, rounds=rounds)
        # The timed sweeps found nothing. This shows that they would have.
        report.expect("due waits that a sweep finds", large.console.call("count_woken", 5), 5)
    with Deployment() as site, site.worker("threads", 4, agentkit={"SWEEP_INTERVAL": SWEEP_INTERVAL}):
        delays = site.console.call("time_timers", str(SCRIPT), SCRIPT.answer, TIMERS, 2 * SWEEP_INTERVAL)
        report.at_most(
            f"the latest of {TIMERS} timers, against the sweep's interval", max(delays) / SWEEP_INTERVAL, 1, "x"
        )


def _seed(site: Deployment, total: int) -> list[str]:
    report.expect("the first turn", site.console.call("run", "patient", str(SCRIPT)), ["waiting", ""])
    site.console.call("multiply", total, total // 100, 30)
    waits = site.database.value("SELECT count(*) FROM agentkit_toolexecution WHERE status = 'waiting'")
    report.expect("open waits", waits, total)
    print(f"  {waits:,} open waits", flush=True)
    return list(site.console.call("prepare_with_waits"))
