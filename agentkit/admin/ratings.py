from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils import timezone

from agentkit.admin import display
from agentkit.admin.base import PageAdmin
from agentkit.admin.usage import PERIODS
from agentkit.models import Turn
from agentkit.models.pages import RatingsPage

MOST_COMMENTS = 20


@admin.register(RatingsPage)
class RatingsAdmin(PageAdmin):
    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("agentkit.view_turn")

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        days = request.GET["days"] if request.GET.get("days") in PERIODS else "30"
        since = timezone.now() - timedelta(days=int(days))
        rated = Turn.objects.rated().filter(created_at__gte=since)
        turns_url = self.list_url(request, Turn)

        def shares_by(*names: str) -> list[dict[str, Any]]:
            counts = rated.values(*names).annotate(total=Count("pk"), good=Count("pk", filter=Q(rating=1)))
            return [_row(each, turns_url, str(since)) for each in counts.order_by(*names)]

        context = {
            "days": days,
            "periods": PERIODS,
            "by_agent": shares_by("agent_name"),
            "by_model": shares_by("agent_name", "model"),
            "comments": rated.filter(rating_comment__isnull=False).order_by("-rated_at")[:MOST_COMMENTS],
            "turns_url": turns_url,
        }
        return TemplateResponse(request, "admin/agentkit/ratings.html", self.page_context(request) | context)


def _row(counts: Any, turns_url: str, since: str) -> dict[str, Any]:
    filters = {"agent": counts["agent_name"], "created_at__gte": since}
    if "model" in counts:
        filters["on_model"] = counts["model"]

    def cell(rating: str, count: int) -> dict[str, Any]:
        return {"count": count, "url": count and turns_url and f"{turns_url}?{urlencode(filters | {'rating': rating})}"}

    return {
        "agent": display.agent(counts["agent_name"]),
        "model": counts.get("model"),
        "good": cell("good", counts["good"]),
        "bad": cell("bad", counts["total"] - counts["good"]),
        "share": round(100 * counts["good"] / counts["total"]),
    }
