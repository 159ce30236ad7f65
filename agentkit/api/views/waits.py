"""Tool calls that wait for an answer, and those that go on in the background."""

from typing import Any

from django.utils.translation import gettext
from rest_framework.response import Response

from agentkit.api import filters, requests, responses
from agentkit.api.base import Operation, View
from agentkit.api.pagination import OldestFirst
from agentkit.engine.verbs.answers import answerable_by, resolve
from agentkit.engine.verbs.control import cancel
from agentkit.exceptions import NotAllowed
from agentkit.models import ToolExecution


class Waits(View):
    pagination_class = OldestFirst
    filterset_class = filters.ToolExecutionFilters

    @Operation("list_waits", [responses.ToolExecutionOut])
    def get(self, request: Any) -> Response:
        """The calls that this user may answer, oldest first."""
        rows = answerable_by(request.user, self.access.tenant).select_related("turn__conversation")
        return self.page(responses.ToolExecutionOut, rows)


class Resolve(View):
    @Operation("resolve", responses.ToolExecutionOut, takes=requests.Answer, errors=(409,))
    def post(self, request: Any, id: str) -> Response:
        execution = self.access.execution(id)
        data = self.valid(requests.Answer, request.data)
        return self.one(responses.ToolExecutionOut, resolve(execution, **data, by=request.user))


class BackgroundCalls(View):
    pagination_class = OldestFirst
    filterset_class = filters.ToolExecutionFilters

    @Operation("list_background_calls", [responses.ToolExecutionOut])
    def get(self, request: Any, id: str) -> Response:
        """Those that are still open, its sub-agents' too, oldest first."""
        conversation = self.access.readable_at_top(id)
        rows = ToolExecution.objects.submitted_in(conversation.pk).open()
        return self.page(responses.ToolExecutionOut, rows.select_related("turn__conversation"))


class CancelBackgroundCall(View):
    @Operation("cancel_background_call", responses.ToolExecutionOut, errors=(409,))
    def post(self, request: Any, id: str) -> Response:
        execution = self.access.execution(id)
        if not self.access.controls(execution):
            raise NotAllowed(
                gettext("Only the conversation's owner, or staff who may take over, may cancel this call.")
            )
        return self.one(responses.ToolExecutionOut, cancel(execution))
