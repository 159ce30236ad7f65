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
    is_share: bool = True  # all its values are True or False
    models: set[str] = field(default_factory=set)  # whose opinion it is

    def add(self, value: float | None, notes: dict[str, str]) -> None:
        self.errors += "error" in notes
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
        return f"{self.mean:.1%}" if self.is_share else number(self.mean)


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
            report.averages[name].add(value, notes.get(name, {}))
    return report


def number(value: float) -> str:
    return f"{value:.6f}".rstrip("0").rstrip(".")
