from collections import defaultdict
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import Avg, Count, F, Q
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils import timezone
from django.utils.translation import gettext as _

from agentkit.admin.base import PageAdmin
from agentkit.models import ModelCall, Turn
from agentkit.models.model_call import grouped_by
from agentkit.models.pages import UsagePage

PERIODS = ("7", "30", "90")
MEASURES = ("cost", "turns", "failures", "latency")


@admin.register(UsagePage)
class UsageAdmin(PageAdmin):
    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("agentkit.view_modelcall")

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        days = request.GET["days"] if request.GET.get("days") in PERIODS else "30"
        today = timezone.localdate() if settings.USE_TZ else timezone.now().date()
        since = today - timedelta(days=int(days) - 1)
        charts = [
            (title, _chart(grouping, since))
            for grouping, title in {"day": _("By day"), "agent": _("By agent"), "model": _("By model")}.items()
        ]
        context = {"charts": charts, "days": days, "periods": PERIODS}
        return TemplateResponse(request, "admin/agentkit/usage.html", self.page_context(request) | context)


def _chart(grouping: str, since: Any) -> list[dict[str, Any]]:
    rows: defaultdict[Any, dict[str, Any]] = defaultdict(lambda: dict.fromkeys(MEASURES, 0))
    calls = ModelCall.objects.on_days(since)
    for key, totals in calls.totals_by(grouping).items():
        rows[key] |= {"cost": totals["known_cost"], "has_unpriced": totals["cost"] is None}
    answered = calls.filter(status=ModelCall.Status.COMPLETED).values(key=grouped_by(grouping))
    row: Any
    for row in answered.annotate(latency=Avg("latency_ms")).order_by():
        rows[row["key"]] |= row
    turns = Turn.objects.on_days(since).values(key=F("model") if grouping == "model" else grouped_by(grouping))
    failed = Q(status__in=[Turn.Status.FAILED, Turn.Status.STALE])
    for row in turns.annotate(turns=Count("pk"), failures=Count("pk", filter=failed)).order_by():
        rows[row["key"]] |= row

    for measure in MEASURES:
        most = max((row[measure] or 0 for row in rows.values()), default=0) or 1
        for row in rows.values():
            row[f"{measure}_width"] = f"{100 * (row[measure] or 0) / most:.1f}"
    return [{**rows[key], "key": key} for key in sorted(rows, key=str, reverse=grouping == "day")]
