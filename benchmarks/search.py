"""The admin's search at a million messages, and what its index costs a worker there."""

import random
from argparse import Namespace
from collections import defaultdict
from contextlib import ExitStack
from statistics import mean, median

from benchmarks.harness import report
from benchmarks.harness.contenders import Contender, contender
from benchmarks.harness.databases import Database
from benchmarks.harness.deployment import project_env
from benchmarks.harness.processes import Child
from benchmarks.harness.script import Script
from benchmarks.harness.vocabulary import LETTERS, VOCABULARY

INDEX = "agentkit_msg_words"
STEPS = 10
WORDS_SENT = 100


def run(options: Namespace) -> None:
    total = 3000 if options.quick else 100_000
    rounds = options.rounds or (3 if options.quick else 7)
    with Database() as database, Child("benchmarks.harness.model") as model:
        model_url = model.call("listen")
        with Child("benchmarks.project.console", env=project_env(database.url, model_url, "console")) as console:
            console.call("install")
            console.call("fill_with_words", total)
            report.figure("the migration that builds the index", console.call("time_migration"), "s")
            _describe(database, total)
            _time_searches(console, total, rounds)
        with Database(database) as plain, ExitStack() as stack:
            plain.execute(f"DROP INDEX {INDEX}")
            field = [stack.enter_context(contender("agentkit", model, model_url, each)) for each in (plain, database)]
            _time_writing(field, 30 * rounds)


def _describe(database: Database, total: int) -> None:
    report.expect("messages", database.value("SELECT count(*) FROM agentkit_message"), 10 * total)
    table, index = (database.value("SELECT pg_table_size(%s)", name) / 1e6 for name in ("agentkit_message", INDEX))
    print(f"  {10 * total:,} messages in {table:,.0f} MB, and the index of their words in {index:,.0f} MB")
    print("  The whole page: the median, and the slowest round, which is held to the target", flush=True)


def _time_searches(console: Child, total: int, rounds: int) -> None:
    samples = defaultdict(list)
    for name in report.interleaved(console.call("prepare_searches", total), rounds):
        samples[name].append(1000 * console.call("time_search", name))
    for name, values in samples.items():
        report.at_most(f"{name:<54}{median(values):>5.0f} ms", max(values), 1000, "ms")


def _time_writing(field: list[Contender], rounds: int) -> None:
    """Means, since the index puts off its work and then does much at once, which a median would hide."""
    print(f"  Without and with the index: means of {rounds} interleaved rounds")
    kinds = {
        f"a step, in a turn of {STEPS}": (STEPS, 0),
        f"a turn of no step, sent {WORDS_SENT} words": (0, WORDS_SENT),
    }
    for name, (steps, words) in kinds.items():
        samples: list[list[float]] = [[], []]
        for each in field:  # the warm-up
            _turn(each, steps, words)
        for which in report.interleaved([0, 1], rounds):
            samples[which].append(1000 * _turn(field[which], steps, words) / max(steps, 1))
        before, after = map(mean, samples)
        report.figure(f"{name:<38}{before:>7.2f} ->{after:>7.2f} ms", after / before, "x")


def _turn(each: Contender, steps: int, words: int) -> float:
    ranks = (int(VOCABULARY ** random.random()) for _ in range(words))
    said = [Script().key, *("".join(LETTERS[int(digit)] for digit in f"{rank:06}") for rank in ranks)]
    script = Script(key=",".join(said), steps=steps)
    result = each.child.call("turn", str(script))
    report.expect("the answer", result["answer"], script.answer)
    return float(result["seconds"])
