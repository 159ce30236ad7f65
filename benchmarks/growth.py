"""Whether cost grows in proportion: the same work at two sizes, in counts, CPU time and peak memory."""

import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median

from benchmarks.harness import report
from benchmarks.harness.databases import Database
from benchmarks.harness.deployment import project_env
from benchmarks.harness.processes import Child
from benchmarks.harness.script import Script

MIB = 2**20
FILES = 10
SCRIPT = Script(steps=3)

NewProcess = Callable[[], Child]


def run(options: Namespace) -> None:
    shrink = 10 if options.quick else 1
    rounds = options.rounds or (1 if options.quick else 3)
    with _project() as (database, new_process):
        with new_process() as process:
            process.call("install")
            compare = partial(_compare, process, rounds)
            compare("children", "delegate", 100 // shrink, ["queries", "rows"])
            compare("children under a token budget", "delegate_within_budget", 100 // shrink, ["queries", "rows"])
            compare("messages, one plan", "plan", 15_000 // shrink, ["CPU ms"])
            compare("messages, the whole turn", "summarise", 15_000 // shrink, ["rows", "CPU ms"])
            compare("turns to sweep", "sweep", 1000 // shrink, ["queries", "CPU ms"])
        _files(new_process, 20 * MIB // shrink)
        _results(database, new_process, 1_000_000 // shrink)
        _replays(new_process, 1000 // shrink)


@contextmanager
def _project() -> Iterator[tuple[Database, NewProcess]]:
    with Database() as database, Child("benchmarks.harness.model") as model, tempfile.TemporaryDirectory() as media:
        url = model.call("listen")
        providers = {"local": {"BASE_URL": url}, "instant": {"PROTOCOL": "__main__.Instant"}}
        settings = {
            "MEDIA_ROOT": media,
            "CELERY_BROKER_URL": "memory://localhost/",
            "CELERY_TASK_DEFAULT_QUEUE": "growth",
        }
        env = project_env(database.url, url, "growth", settings=settings, agentkit={"PROVIDERS": providers})
        yield database, partial(Child, "benchmarks.project.growth", env=env)


def _compare(process: Child, rounds: int, what: str, function: str, large: int, measures: list[str]) -> None:
    small = large // 10
    process.call(function, small)  # so that imports are behind it
    samples: dict[int, list[dict[str, float]]] = {small: [], large: []}
    for size in report.interleaved([small, large], rounds):
        samples[size].append(process.call(function, size))
    print(f"  {small:,} and {large:,} {what}")
    for measure in measures:
        before, after = (median(sample[measure] for sample in each) for each in samples.values())
        report.at_most(f"  {measure:<12}{before:>10,.1f} ->{after:>10,.1f}", after / before, 12, "x")


def _files(new_process: NewProcess, size: int) -> None:
    with new_process() as web:
        turn = web.call("send_files", str(SCRIPT), FILES, size)
    with new_process() as worker:  # a new one, since a peak never falls
        used = worker.call("work_on", turn)
    report.expect("the answer", used["answer"], SCRIPT.answer)
    report.expect("every file was read", used["readings"] >= FILES, True)
    print(f"  {FILES} files of {size / MIB:g} MiB, through {SCRIPT.steps + 1} model calls")
    report.at_most("  readings of each", used["readings"] / FILES, 1)
    report.at_most(f"  peak memory added: {used['peak'] / MIB:,.0f} MiB", used["peak"] / (FILES * size), 3, "x")


def _results(database: Database, new_process: NewProcess, large: int) -> None:
    fill = "INSERT INTO auth_group (name) SELECT repeat(md5(n::text), 3) FROM generate_series(1, %s) n"
    database.value(f"WITH added AS ({fill} RETURNING 1) SELECT count(*) FROM added", large)
    print(f"  Peak memory added by a result of {large // 10:,} and {large:,} rows")
    for kind in ("queryset", "generator"):
        peaks = []
        for rows in (large // 10, large):
            with new_process() as worker:
                peaks.append(worker.call("return_rows", kind, rows) / MIB)
        report.figure(f"  {kind:<12}{peaks[0]:>10,.1f} ->{peaks[1]:>10,.1f} MiB", peaks[1] / peaks[0], "x")


def _replays(new_process: NewProcess, large: int) -> None:
    with new_process() as process:
        process.call("store_turns", large)
    costs = []
    for count in (large // 10, large):
        with new_process() as process:
            costs.append(process.call("replay_turns", count))
    print(f"  Replaying {large // 10:,} and {large:,} turns")
    for measure, unit, most in (("queries", 1, 12), ("CPU ms", 1, 12), ("peak", MIB, 1.05)):
        before, after = (cost[measure] / unit for cost in costs)
        report.at_most(f"  {measure:<12}{before:>10,.1f} ->{after:>10,.1f}", after / before, most, "x")
