from typing import Any

from rest_framework.response import Response

from agentkit.api import filters, requests, responses
from agentkit.api.base import Operation, View
from agentkit.api.pagination import OldestFirst
from agentkit.engine.verbs.approvals import approve, decidable_by, deny


class Approvals(View):
    pagination_class = OldestFirst
    filterset_class = filters.ToolExecutionFilters

    @Operation("list_approvals", [responses.ToolExecutionOut])
    def get(self, request: Any) -> Response:
        """The calls that this user may decide on, oldest first."""
        rows = decidable_by(request.user, self.access.tenant).select_related("turn__conversation")
        return self.page(responses.ToolExecutionOut, rows)


class ToolExecutionDetail(View):
    @Operation("get_tool_execution", responses.ToolExecutionOut)
    def get(self, request: Any, id: str) -> Response:
        return self.one(responses.ToolExecutionOut, self.access.execution(id))


class Decide(View):
    def decide(self, verb: Any, id: str) -> Response:
        execution = self.access.execution(id)
        decision = self.valid(requests.Decision, self.request.data)
        return self.one(responses.ToolExecutionOut, verb(execution, by=self.request.user, **decision))


class Approve(Decide):
    @Operation("approve", responses.ToolExecutionOut, takes=requests.Decision, errors=(409,))
    def post(self, request: Any, id: str) -> Response:
        return self.decide(approve, id)


class Deny(Decide):
    @Operation("deny", responses.ToolExecutionOut, takes=requests.Decision, errors=(409,))
    def post(self, request: Any, id: str) -> Response:
        return self.decide(deny, id)
