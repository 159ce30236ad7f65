from typing import Any

from rest_framework.response import Response

from agentkit import identity
from agentkit.api import requests, responses
from agentkit.api.base import Operation, View
from agentkit.models import ModelCall


class Usage(View):
    @Operation("get_usage", [responses.UsageRowOut], query=requests.UsageQuery)
    def get(self, request: Any) -> Response:
        """Your own, or with the permission `agentkit.view_modelcall`, the whole tenant's."""
        query = self.valid(requests.UsageQuery, request.query_params)
        calls = ModelCall.objects.filter(tenant=self.access.tenant).on_days(query.get("since"), query.get("until"))
        if query["mine"] or not identity.has_permission(request.user, "agentkit.view_modelcall", self.access.tenant):
            calls = calls.filter(owner=request.user)
        rows = [{"key": str(key), **totals} for key, totals in calls.totals_by(query["group_by"]).items()]
        return self.whole(responses.UsageRowOut, rows)
