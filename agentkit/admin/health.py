from typing import Any
from urllib.parse import urlencode

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils import timezone

import agentkit
from agentkit.admin.base import PageAdmin
from agentkit.models import Delivery, ModelCall, ToolExecution, Turn
from agentkit.models.pages import HealthPage


@admin.register(HealthPage)
class HealthAdmin(PageAdmin):
    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("agentkit.view_health")

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        context = self.page_context(request) | {"report": self._with_links(request, agentkit.health())}
        return TemplateResponse(request, "admin/agentkit/health.html", context)

    def _with_links(self, request: HttpRequest, report: dict[str, Any]) -> dict[str, Any]:
        """Each count of rows becomes a cell: that count, and the address of the list of those rows."""
        from agentkit.engine.health_figures import LONGEST_CALL, PROVIDER_PERIOD  # not at start-up

        def link(figures: dict[str, Any], name: str, model: Any, **filters: Any) -> None:
            url = figures[name] and self.list_url(request, model)
            figures[name] = {"count": figures[name], "url": url and f"{url}?{urlencode(filters)}"}

        link(report["turns"], "pending", Turn, state="claimable")
        link(report["turns"], "pending_at_limit", Turn, state="at_limit")
        link(report["turns"], "running", Turn, state="claimed")
        link(report["turns"], "parked_by_outage", Turn, state="outage")
        link(report["turns"], "without_settings", Turn, state="without_settings")
        link(report["stale"], "silent", Turn, state="silent")
        link(report["stale"], "ended", Turn, status__exact="stale", ended="hour")
        link(report, "unchecked_calls", ToolExecution, check="unchecked")
        since: Any = timezone.now() - PROVIDER_PERIOD
        recent = {"created_at__gte": since - LONGEST_CALL, "completed_at__gte": since}
        for provider in report["providers"]:
            its = {"provider": provider["provider"], "kind": "real_traffic", **recent}
            for row, whose in [(provider, {}), *((each, {"tenant": each["tenant"]}) for each in provider["tenants"])]:
                link(row, "calls", ModelCall, status__in="completed,failed", **its, **whose)
                link(row, "failures", ModelCall, status__exact="failed", **its, **whose)
        for listener in report["listeners"]:
            link(listener, "retrying", Delivery, listener=listener["listener"], progress="retrying")
            link(listener, "failed", Delivery, listener=listener["listener"], status__exact="failed")
        return report
