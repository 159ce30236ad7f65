"""The turn that follows a replayed one, and calls each scorer in a step of its own."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from decimal import Decimal
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from agentkit.definitions.agents import Agent
from agentkit.engine.crashes import CRASHES, ClaimLost
from agentkit.engine.runner.run import DirectedAgent, Director, Step, TurnRun
from agentkit.engine.transitions import turns
from agentkit.engine.turn_context import project_code
from agentkit.evaluation import comparing, naming
from agentkit.evaluation.scorers import Score, Scorer
from agentkit.exceptions import TurnFailed, shorten
from agentkit.logs import report
from agentkit.models import ReplayResult, Turn
from agentkit.sql import database, transactions
from agentkit.sql.retries import retrying
from agentkit.text import clean

AGENT_NAME = "agentkit-scoring"
LONGEST_NOTE = 2000

Scored = tuple[bool | float | None, dict[str, str]]  # a value, and the notes on it

_given: ContextVar[Mapping[str, Scorer]] = ContextVar("agentkit_scorers")


@contextmanager
def using(scorers: Mapping[str, Scorer]) -> Iterator[None]:
    """For the process that began a run, whose scorers need not be importable."""
    token = _given.set(scorers)
    try:
        yield
    finally:
        _given.reset(token)


def build(definition: Mapping[str, Any]) -> Agent:
    return DirectedAgent(name=AGENT_NAME, director=ScoringDirector())


class ScoringDirector(Director):
    def next_step(self, run: TurnRun) -> Step[Any] | None:
        result = _results_of(run.turn).get()
        _compare_calls(result)
        for entry in _unscored(result):
            return ScoreStep(run, result, entry)
        turns.complete(run.turn, "")
        return None


class ScoreStep(Step[Scored]):
    def __init__(self, run: TurnRun, result: ReplayResult, entry: Mapping[str, Any]) -> None:
        self.run = run
        self.name = entry["name"]
        self.entry = entry
        rows = Turn.objects.select_related("conversation")
        self.original = rows.get(pk=result.original_id)
        self.replayed = rows.get(pk=result.turn_id)

    def perform(self) -> Scored:
        try:
            return retrying(self._score)
        except (ClaimLost, *CRASHES):
            raise
        except TurnFailed as error:  # a judge's, whose own row has the details
            return None, {"error": _note(error)}
        except Exception as error:
            report(error, f"The scorer {self.name!r} raised")
            return None, {"error": _note(f"{type(error).__name__}: {error}")}

    def _score(self) -> Scored:
        scorer = _given.get({}).get(self.name) or naming.found(self.entry)
        # Inside a TestCase, a query that fails would otherwise break the test's transaction.
        savepoint = transactions.atomic() if database.connection().in_atomic_block else nullcontext()
        with savepoint, project_code(self.run.turn):
            return _checked(scorer(self.original, self.replayed))

    def record(self, outcome: Scored) -> None:
        _write(_results_of(self.run.turn).get(), self.name, outcome)
        turns.note_progress(self.run.turn)


def conclude(scoring_turn: Turn) -> None:
    """If it failed or was cancelled, the scores that it had not come to are spoilt."""
    for result in _results_of(scoring_turn):
        _compare_calls(result)
        why = (scoring_turn.error or {}).get("message", "")
        for entry in _unscored(result):
            _write(result, entry["name"], (None, {"error": f"The scoring ended first. {why}"}))
        result.write(scored_at=timezone.now())


def _results_of(scoring_turn: Turn) -> QuerySet[ReplayResult]:
    """One, unless it is being deleted."""
    return ReplayResult.objects.filter(pk=scoring_turn.conversation.replay_id).select_related("run")


def _compare_calls(result: ReplayResult) -> None:
    if result.same_calls is None:
        result.write(same_calls=comparing.has_same_calls(result))


def _unscored(result: ReplayResult) -> list[dict[str, Any]]:
    return [entry for entry in result.run.scorers if entry["name"] not in result.scores]


def _write(result: ReplayResult, name: str, scored: Scored) -> None:
    value, notes = scored
    result.write(
        scores=result.scores | {name: value}, score_notes=result.score_notes | ({name: notes} if notes else {})
    )


def _checked(given: object) -> Scored:
    score = given if isinstance(given, Score) else Score(given)  # type: ignore[arg-type]
    value = float(score.value) if isinstance(score.value, Decimal) else score.value
    if not (value is None or (isinstance(value, int | float) and math.isfinite(value))):
        raise TypeError(f"A score must be True, False, a number or None, not {shorten(repr(value))}.")
    return value, {name: _note(text) for name, text in (("reason", score.reason), ("model", score.model)) if text}


def _note(text: object) -> str:
    return clean(shorten(text, LONGEST_NOTE))
