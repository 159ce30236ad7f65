"""Timing the same work on a large deployment and on one a tenth its size."""

from statistics import median

from benchmarks.harness import report
from benchmarks.harness.deployment import Deployment


def compare_sizes(
    what: str, small: Deployment, large: Deployment, function: str, argument: str, *, warm_up: int, rounds: int
) -> None:
    """`function` is one of the console's, and returns seconds."""
    samples: dict[Deployment, list[float]] = {small: [], large: []}
    for site in report.interleaved([small, large], warm_up + rounds):
        samples[site].append(1000 * site.console.call(function, argument))
    before, after = (median(values[warm_up:]) for values in samples.values())
    report.at_most(f"{what:<41}{before:>7.1f} ->{after:>7.1f} ms", after / before, 2, "x")
