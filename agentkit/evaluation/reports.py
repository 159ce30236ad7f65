"""A run's figures so far, added up a row at a time."""

from collections import Counter
from dataclasses import dataclass, field

from agentkit.models import ReplayRun


@dataclass
class Average:
    """Of one scorer. A score of None that is no error, such as an unknown cost, is not counted."""

    name: str
    total: float = 0
    count: int = 0
    errors: int = 0
    # The same for a threshold, where an error or a replay that did not finish counts as 0, so that neither can pass.
    strict_total: float = 0
    strict_count: int = 0
    is_share: bool = True  # all its values are True or False
    models: set[str] = field(default_factory=set)  # whose opinion it is

    def add(self, value: float | None, notes: dict[str, str], *, has_finished: bool) -> None:
        self.errors += "error" in notes
        self.strict_total += (value or 0) if has_finished else 0
        self.strict_count += value is not None or "error" in notes or not has_finished
        if "model" in notes:
            self.models.add(notes["model"])
        if value is not None:
            self.total += value
            self.count += 1
            self.is_share = self.is_share and isinstance(value, bool)

    @property
    def mean(self) -> float | None:
        return self.total / self.count if self.count else None

    @property
    def text(self) -> str:
        if self.mean is None:
            return "-"
        return f"{self.mean:.1%}" if self.is_share else with_unit(self.name, self.mean)


@dataclass
class Report:
    turns: int
    scored: int = 0
    differing: int = 0
    failures: Counter[str] = field(default_factory=Counter)  # of the replayed turns, by the error's code
    averages: dict[str, Average] = field(default_factory=dict)


def report_on(run: ReplayRun) -> Report:
    report = Report(run.results.count(), averages={entry["name"]: Average(entry["name"]) for entry in run.scorers})
    rows = run.results.scored().values_list("same_calls", "scores", "score_notes", "turn__error")
    for same_calls, scores, notes, error in rows.iterator(200):
        report.scored += 1
        report.differing += not same_calls
        if error:
            report.failures[error["code"]] += 1
        for name, value in scores.items():
            report.averages[name].add(value, notes.get(name, {}), has_finished=not error)
    return report


def with_unit(name: str, value: float) -> str:
    if name == "cost_change":
        return f"{'-' if value < 0 else '+'}${number(abs(value))}"
    return f"{value:+.2f} s" if name == "time_change" else number(value)


def number(value: float) -> str:
    return f"{value:.6f}".rstrip("0").rstrip(".")
