"""What the app adds to `django.setup()` in a fresh process that has already imported DRF and Celery."""

from argparse import Namespace
from itertools import product
from statistics import median
from typing import Any

from benchmarks.harness import report
from benchmarks.harness.processes import Child

BASE = ["django.contrib.auth", "django.contrib.contenttypes", "rest_framework"]
ADMIN = ["django.contrib.admin", "django.contrib.sessions", "django.contrib.messages"]
APP = ["agentkit", "benchmarks.small_app"]


def run(options: Namespace) -> None:
    rounds = options.rounds or (2 if options.quick else 11)
    samples: dict[tuple[bool, bool], list[dict[str, Any]]] = {each: [] for each in product([False, True], repeat=2)}
    for admin, app in report.interleaved(list(samples), 1 + rounds):
        samples[admin, app].append(_set_up(admin, app))
    # The first round compiles bytecode and fills the file cache.
    ms = {key: median(each["ms"] for each in values[1:]) for key, values in samples.items()}
    labels = {False: "without the admin", True: "with the admin"}
    rows = [
        [
            label,
            ms[admin, False],
            ms[admin, True],
            samples[admin, True][0]["modules"] - samples[admin, False][0]["modules"],
        ]
        for admin, label in labels.items()
    ]
    report.table([f"{rounds} rounds", "ms before", "ms with the app", "more modules"], rows)
    for admin, label in labels.items():
        report.at_most(f"extra time, {label}", ms[admin, True] - ms[admin, False], 150, "ms")


def _set_up(admin: bool, app: bool) -> dict[str, Any]:
    with Child("benchmarks.small_app") as child:
        result: dict[str, Any] = child.call("set_up", BASE + ADMIN * admin + APP * app)
    report.expect("the agents found", result["agents"], ["small"] * app)
    report.expect("agentkit's admin is loaded", result["has_admin"], admin and app)
    return result
