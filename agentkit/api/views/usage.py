from typing import Any

from django.http import HttpResponse
from rest_framework.response import Response

from agentkit import identity, usage_csv
from agentkit.api import requests, responses
from agentkit.api.base import Operation, View
from agentkit.models import ModelCall
from agentkit.models.model_call import ModelCallQuerySet


class Usage(View):
    @Operation("get_usage", [responses.UsageRowOut], query=requests.UsageQuery)
    def get(self, request: Any) -> Response:
        """Your own, or with the permission `agentkit.view_modelcall`, the whole tenant's."""
        query = self.valid(requests.UsageQuery, request.query_params)
        sums = _counted(self, query).totals_by(query["group_by"])
        return self.whole(responses.UsageRowOut, [{"key": str(key), **totals} for key, totals in sums.items()])


class UsageCSV(View):
    @Operation("get_usage_csv", "text/csv", query=requests.UsageCSVQuery)
    def get(self, request: Any) -> HttpResponse:
        """The same model calls as in `usage/`, as a file for a spreadsheet."""
        query = self.valid(requests.UsageCSVQuery, request.query_params)
        return usage_csv.download(_counted(self, query), query["group_by"] or ["day"])


def _counted(view: View, query: dict[str, Any]) -> ModelCallQuerySet:
    user, tenant = view.access.user, view.access.tenant
    model_calls = ModelCall.objects.filter(tenant=tenant).on_days(query.get("since"), query.get("until"))
    if query["mine"] or not identity.has_permission(user, "agentkit.view_modelcall", tenant):
        return model_calls.filter(owner=user)
    return model_calls
