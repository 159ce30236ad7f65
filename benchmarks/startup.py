"""What the app adds to `django.setup()` in a fresh process that has already imported DRF and Celery."""

from argparse import Namespace
from itertools import product
from statistics import median
from typing import Any

from benchmarks.harness import report
from benchmarks.harness.processes import Child

BASE = ["django.contrib.auth", "django.contrib.contenttypes", "rest_framework"]
ADMIN = ["django.contrib.admin", "django.contrib.sessions", "django.contrib.messages"]
ADDED = {"nothing": [], "the app": ["agentkit"], "the app and a tool": ["agentkit", "benchmarks.small_app"]}


def run(options: Namespace) -> None:
    rounds = options.rounds or (2 if options.quick else 11)
    samples: dict[tuple[bool, str], list[float]] = {each: [] for each in product([False, True], ADDED)}
    for admin, added in report.interleaved(list(samples), 1 + rounds):
        samples[admin, added].append(_set_up(admin, added))
    # The first round compiles bytecode and fills the file cache.
    ms = {key: median(values[1:]) for key, values in samples.items()}
    for admin, added in samples:
        if ADDED[added]:
            label = f"extra time for {added}, {'with' if admin else 'without'} the admin"
            report.at_most(label, ms[admin, added] - ms[admin, "nothing"], 150, "ms")


def _set_up(admin: bool, added: str) -> float:
    with Child("benchmarks.small_app") as child:
        result: dict[str, Any] = child.call("set_up", BASE + ADMIN * admin + ADDED[added])
    report.expect("the agents found", result["agents"], ["small"] * (len(ADDED[added]) == 2))
    report.expect("agentkit's admin is loaded", result["has_admin"], admin and bool(ADDED[added]))
    return float(result["ms"])
