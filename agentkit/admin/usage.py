from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils import timezone
from django.utils.translation import gettext as _

from agentkit.admin import usage_sums
from agentkit.admin.base import PageAdmin
from agentkit.models.pages import UsagePage

PERIODS = ("7", "30", "90")
CHARTED = ("spent", "turns", "failures", "latency")


@admin.register(UsagePage)
class UsageAdmin(PageAdmin):
    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("agentkit.view_modelcall")

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        days = request.GET["days"] if request.GET.get("days") in PERIODS else "30"
        today = timezone.localdate() if settings.USE_TZ else timezone.now().date()
        sums = usage_sums.of_last(int(days), today)
        titles = {"day": _("By day"), "agent_name": _("By agent"), "full_model": _("By model")}
        charts = [(title, _chart(sums, key)) for key, title in titles.items()]
        context = {"charts": charts, "days": days, "periods": PERIODS}
        return TemplateResponse(request, "admin/agentkit/usage.html", self.page_context(request) | context)


def _chart(sums: Iterable[Mapping[str, Any]], key: str) -> list[dict[str, Any]]:
    totals: defaultdict[Any, Counter[str]] = defaultdict(Counter)
    for row in sums:
        totals[row[key]].update({name: row.get(name) or 0 for name in usage_sums.MEASURES})
    rows: list[dict[str, Any]] = [
        {**total, "key": value, "latency": total["waited"] / (total["answers"] or 1)}
        for value, total in sorted(totals.items(), reverse=key == "day")
    ]
    for measure in CHARTED:
        most = max((row[measure] for row in rows), default=0) or 1
        for row in rows:
            row[f"{measure}_width"] = f"{100 * row[measure] / most:.1f}"
    return rows
