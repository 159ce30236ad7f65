from typing import Any

from django.utils.translation import gettext
from rest_framework.response import Response

from agentkit.api import filters, requests, responses
from agentkit.api.base import Operation, View
from agentkit.api.pagination import OldestFirst
from agentkit.engine.verbs import argument_changes
from agentkit.engine.verbs.approvals import approve, decidable_by, deny
from agentkit.exceptions import InvalidInput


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


class Approve(View):
    @Operation("approve", responses.ToolExecutionOut, takes=requests.Approval, errors=(409,))
    def post(self, request: Any, id: str) -> Response:
        execution = self.access.execution(id)
        data = self.valid(requests.Approval, request.data)
        # A client may post back what it was shown. Any other change would be approved, and then not be what runs.
        shown = responses.ToolExecutionOut(execution, context={"request": request}).data
        changed = {
            name: data[name]
            for name in ("arguments", "validated_arguments")
            if data.get(name) and data[name] not in (shown["arguments"], shown["validated_arguments"])
        }
        for name in changed:
            if name != "arguments" or shown["arguments"] is None or not argument_changes.editable(execution):
                message = gettext("A call's arguments can't be edited. Approve it without `{name}`, or decline it.")
                raise InvalidInput(message.format(name=name), field=name)
        approved = approve(execution, by=request.user, reason=data["reason"], arguments=changed.get("arguments"))
        return self.one(responses.ToolExecutionOut, approved)


class Deny(View):
    @Operation("deny", responses.ToolExecutionOut, takes=requests.Decision, errors=(409,))
    def post(self, request: Any, id: str) -> Response:
        execution = self.access.execution(id)
        data = self.valid(requests.Decision, request.data)
        return self.one(responses.ToolExecutionOut, deny(execution, by=request.user, reason=data["reason"]))
