"""The list of replay runs, and the page that shows each original beside its replay."""

from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import Count, Q
from django.http import HttpRequest
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from agentkit.admin import display
from agentkit.admin.base import ReadOnlyAdmin
from agentkit.admin.search import Found
from agentkit.models import ReplayResult, ReplayRun, Turn

PAGE = 20


@admin.register(ReplayRun)
class ReplayRunAdmin(ReadOnlyAdmin):
    change_form_template = "admin/agentkit/replay.html"
    list_display = ["tried", "progress", "created_at"]
    actions = ["discard"]
    fields = ["id"]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perms(["agentkit.view_replayrun", "agentkit.view_turn"])  # it shows what they said

    def has_discard_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("agentkit.delete_replayrun")

    def prepare_page(self, rows: list[Any], found: Found) -> None:
        results = ReplayResult.objects.filter(run__in=rows).order_by().values("run")
        counts = {
            "total": Count("pk"),
            "scored": Count("scored_at"),
            "differing": Count("pk", filter=Q(same_calls=False)),
        }
        by_run = {each["run"]: each for each in results.annotate(**counts)}
        for row in rows:
            row.counts = by_run.get(row.pk, dict.fromkeys(counts, 0))

    @admin.display(description=_("replayed with"))
    def tried(self, run: ReplayRun) -> str:
        return " · ".join(filter(None, [run.agent_name or gettext("Each turn's own agent"), run.model]))

    @admin.display(description=_("turns"))
    def progress(self, run: Any) -> str:
        return gettext("{scored} of {total} scored. Different: {differing}.").format(**run.counts)

    @admin.action(description=_("Stop and delete selected replays"), permissions=["discard"])
    def discard(self, request: HttpRequest, runs: Any) -> None:
        self.log_deletions(request, runs)
        count = runs.delete()[1].get(self.opts.label, 0)
        self.message_user(request, ngettext("Deleted %d replay.", "Deleted %d replays.", count) % count)

    def details(self, request: HttpRequest, row: ReplayRun) -> dict[str, Any]:
        from agentkit.evaluation import reports  # not at start-up

        results = row.results.scored().order_by("same_calls", "position")
        results = results.select_related("original__conversation", "turn")
        results = results.prefetch_related("original__tool_executions", "turn__tool_executions")
        page = Paginator(results, PAGE).get_page(request.GET.get("page"))
        return {
            "title": gettext("Replay"),
            "subtitle": self.tried(row),
            "report": reports.report_on(row),
            "totals": display.totals(row.totals()),
            "questions": {entry["name"]: entry["judge"]["question"] for entry in row.scorers if "judge" in entry},
            "cap": display.dollars(row.max_cost),
            "page": page,
            "comparisons": [_comparison(result) for result in page],
            "can_discard": self.has_discard_permission(request),
        }


def _comparison(result: ReplayResult) -> dict[str, Any]:
    from agentkit.evaluation import comparing

    how = {
        "recorded": gettext("given the recorded result"),
        "live": gettext("run"),
        "rolled_back": gettext("run, and rolled back"),
        "not_run": gettext("not run"),
        "": gettext("refused"),
    }
    return {
        "result": result,
        "rating": display.rating(result.original),
        "calls": [{"pair": pair, "how": how[pair.how]} for pair in comparing.pairs_of(result)],
        "sides": [_side(result.original), _side(result.turn)],
        "scores": [_score(name, value, result.score_notes.get(name, {})) for name, value in result.scores.items()],
    }


def _side(turn: Turn | None) -> dict[str, Any]:
    return {"turn": turn, "cost": display.dollars(turn.cost) if turn and turn.cost is not None else ""}


def _score(name: str, value: float | None, notes: dict[str, str]) -> dict[str, str]:
    from agentkit.evaluation import reports

    if isinstance(value, bool):
        return {"name": name, "text": gettext("yes") if value else gettext("no"), **notes}
    return {"name": name, "text": display.NOTHING if value is None else reports.with_unit(name, value), **notes}
