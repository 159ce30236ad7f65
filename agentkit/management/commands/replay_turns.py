import math
import time
from collections.abc import Iterator
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from agentkit import evaluation
from agentkit.evaluation import naming, reports, runs
from agentkit.evaluation.scorers import DEFAULT_SCORERS
from agentkit.exceptions import AgentkitError, suggest
from agentkit.management.arguments import day, days_of
from agentkit.management.terminal import printable
from agentkit.models import ReplayRun, Turn
from agentkit.models.turn import RATINGS_BY_WORD, TurnQuerySet
from agentkit.text import clean

RATINGS = RATINGS_BY_WORD | {"1": [1], "-1": [-1]}
MOST_LISTED = 20
SECONDS_BETWEEN_LINES = 2


class Command(BaseCommand):
    help = "Replay stored turns with another agent or model, changing nothing, and score them."

    def add_arguments(self, parser: CommandParser) -> None:
        which = parser.add_argument_group("which turns")
        which.add_argument("--agent", help="Those that this agent took.")
        which.add_argument("--since", type=day, metavar="DAY", help="The first day, such as 2026-01-01.")
        which.add_argument("--until", type=day, metavar="DAY", help="The last day.")
        which.add_argument("--rating", choices=RATINGS, help="Those that their owners rated so.")
        which.add_argument("--tenant", help="Only this tenant's.")
        which.add_argument("--limit", type=int, metavar="N", help="Only the newest N.")
        how = parser.add_argument_group("how to replay them")
        how.add_argument(
            "--with-agent", default="", metavar="AGENT", help="By default, each turn's own as it is today."
        )
        how.add_argument("--with-model", default="", metavar="MODEL", help="As provider:name. By default, the agent's.")
        how.add_argument("--max-cost", metavar="DOLLARS", help="By default, MAX_REPLAY_COST.")
        how.add_argument("--workers", action="store_true", help="Have the workers do it, several at a time.")
        how.add_argument("--dry-run", action="store_true", help="Count the turns, and replay none.")
        scores = parser.add_argument_group("how to score them")
        scores.add_argument("--scorer", action="append", default=[], metavar="PATH", help="A function's dotted path.")
        scores.add_argument("--judge", metavar="QUESTION", help="A yes-or-no question for a model about each replay.")
        scores.add_argument("--judge-model", default="", metavar="MODEL", help="By default, DEFAULT_MODEL.")
        scores.add_argument(
            "--fail-under",
            action="append",
            default=[],
            metavar="[SCORE=]LEAST",
            help="Exit with 1 if the mean of a score, by default same_calls, is below this. 0.9 stands for 90%%.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            turns = _chosen(options)
            scorers = _scorers(options)
            thresholds = dict(_threshold(str(each), list(scorers)) for each in _listed(options["fail_under"]))
            if options["dry_run"]:
                self.stdout.write(f"Dry run: {turns.count()} turns would be replayed.")
                return
            if not turns.exists():
                raise CommandError("No turn that can be replayed matches.")
            how = {"agent": options["with_agent"], "model": options["with_model"], "max_cost": options["max_cost"]}
            run = runs.create(turns, scorers=scorers, is_for_workers=options["workers"], **how)
        except AgentkitError as error:
            raise CommandError(str(error)) from None
        self._follow(run, _polls(run) if run.is_for_workers else runs.drive(run, scorers))
        report = reports.report_on(run)
        for line in (*_table(report), *_differences(run, report), _spending(run)):
            self.stdout.write(printable(line))
        if missed := list(_missed(report, thresholds)):
            raise CommandError(" ".join(missed))

    def _follow(self, run: ReplayRun, steps: Iterator[None]) -> None:
        total = run.results.count()
        self.stdout.write(f"Replaying {total} turns as {run.pk}.")
        shown = 0
        next_line_at = 0.0
        for _ in steps:
            if time.monotonic() >= next_line_at and (done := run.results.scored().count()) > shown:
                self.stdout.write(f"{done} of {total}")
                self.stdout.flush()
                shown = done
                next_line_at = time.monotonic() + SECONDS_BETWEEN_LINES
        if (done := run.results.scored().count()) > shown:
            self.stdout.write(f"{done} of {total}")


def _chosen(options: dict[str, Any]) -> TurnQuerySet:
    turns = Turn.objects.replayable().on_days(*days_of(options)).order_by("-created_at")
    if options["agent"]:
        turns = turns.filter(agent_name=clean(options["agent"]))
    if options["tenant"] is not None:
        turns = turns.filter(conversation__tenant=clean(options["tenant"]))
    if options["rating"]:
        turns = turns.rated().filter(rating__in=RATINGS[str(options["rating"])])
    limit: int | None = options["limit"]
    if limit is not None and not 0 < limit < 2**31:
        raise CommandError(f"--limit takes a number of turns, at least 1, not {limit}.")
    return turns[:limit]


def _scorers(options: dict[str, Any]) -> dict[str, Any]:
    judges = [] if options["judge"] is None else [evaluation.judge(options["judge"], model=options["judge_model"])]
    own = naming.by_name([*_listed(options["scorer"]), *judges])
    return naming.by_name(DEFAULT_SCORERS) | own


def _listed(given: object) -> list[Any]:
    """`call_command` passes its keywords on as they are."""
    return list(given) if isinstance(given, list | tuple) else [given]


def _threshold(text: str, names: list[str]) -> tuple[str, float]:
    name, _, amount = text.rpartition("=")
    if name and name not in names:
        raise CommandError(f"--fail-under names the score {name!r}, which this replay lacks. {suggest(name, names)}")
    try:
        least = float(amount[:-1]) / 100 if amount.endswith("%") else float(amount)
    except ValueError:
        least = math.nan
    if not math.isfinite(least) or (name in ("", "same_calls") and not 0 <= least <= 1):
        raise CommandError(f"--fail-under takes a number such as 0.9 or 90%, or is_polite=0.9, not {text!r}.")
    return name or "same_calls", least


def _polls(run: ReplayRun) -> Iterator[None]:
    while not run.has_ended:
        time.sleep(0.5)
        yield


def _table(report: reports.Report) -> Iterator[str]:
    width = max(map(len, report.averages))
    yield ""
    yield f"{'Score':{width}}  {'Mean':>10}  {'Turns':>6}  {'Errors':>6}"
    for name, average in report.averages.items():
        whose = f"  the opinion of {', '.join(sorted(average.models))}" if average.models else ""
        yield f"{name:{width}}  {average.text:>10}  {average.count:>6}  {average.errors:>6}{whose}"
    yield ""


def _differences(run: ReplayRun, report: reports.Report) -> Iterator[str]:
    for code, count in report.failures.most_common():
        example = run.results.filter(turn__error__code=code).values_list("turn__error", flat=True).first()
        yield f"{count} did not finish ({code}). {example['message'] if example else ''}"
    yield f"{report.differing} of {report.scored} differ in their tool calls, or did not finish."
    for result in run.results.differing().select_related("original", "turn")[:MOST_LISTED]:
        yield f"  {result.original_id}: {_calls_of(result.original)} -> {_calls_of(result.turn)}"
    if report.differing > MOST_LISTED:
        yield f"  The admin shows the other {report.differing - MOST_LISTED}."


def _calls_of(turn: Turn | None) -> str:
    names = turn.tool_executions.values_list("tool_name", flat=True) if turn else ()
    return ", ".join(names) or "no calls"


def _spending(run: ReplayRun) -> str:
    totals = run.totals()
    if totals["cost"] is None:
        return f"It made {totals['calls']} model calls. Some have no known price, and no cap counts those."
    return f"It made {totals['calls']} model calls, which cost ${totals['cost']:.4f}."


def _missed(report: reports.Report, thresholds: dict[str, float]) -> Iterator[str]:
    for name, least in thresholds.items():
        average = report.averages[name]
        if not average.count:
            yield f"{name} has no values."
        elif (mean := average.strict_total / average.strict_count) < least - 1e-9:
            yield f"{name} is {reports.number(mean)}, which is under {reports.number(least)}."
