"""A conversation's history, in the form that each chat client starts from."""

from collections.abc import Callable, Iterator
from typing import Any

from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from agentkit.api import fields, links, transcripts
from agentkit.api.base import Operation, View
from agentkit.api.pagination import page_size
from agentkit.api.requests import Input
from agentkit.api.responses import Output
from agentkit.streaming.encoders import history
from agentkit.streaming.encoders.base import Chunk, LinkTo

_METADATA = "`turn` and its `status`, or the `author` of a reply by staff."


class HistoryQuery(Input):
    limit = fields.Integer(
        required=False, help_text="How many of the newest stored messages to give. A turn is never cut."
    )
    before = fields.Integer(
        required=False, min_value=1, max_value=2**31 - 1, help_text="As in the `Link` header of a later page."
    )


class AISDKMessageOut(Output):
    id = serializers.CharField()
    role = serializers.ChoiceField(["user", "assistant"])
    parts = serializers.ListField(child=serializers.DictField())
    metadata = serializers.DictField(required=False, help_text=_METADATA)


class AGUIMessageOut(Output):
    id = serializers.CharField()
    role = serializers.ChoiceField(["user", "assistant", "reasoning", "tool", "activity"])
    content = serializers.JSONField(
        required=False, help_text="Text, a list of parts if there are files, or an activity's object."
    )
    activityType = serializers.CharField(required=False, help_text="`files` or `sources`, of a tool call.")
    name = serializers.CharField(required=False, help_text="Of the member of staff who wrote it.")
    toolCalls = serializers.ListField(child=serializers.DictField(), required=False)
    toolCallId = serializers.CharField(required=False)
    metadata = serializers.DictField(required=False, help_text=_METADATA)


class HistoryView(View):
    pagination_class = None  # a client takes a bare list, so the way to earlier messages is a header

    def history(self, pk: str, render: Callable[[history.Entry, LinkTo], Iterator[Chunk]]) -> Response:
        size = page_size(self.request, default=200)
        before = self.valid(HistoryQuery, self.request.query_params).get("before")
        page = transcripts.page(self.access.conversations().top_level().get(pk=pk), size, before)
        link_to = links.to_files(self.request, levels_up=3)
        response = Response([message for entry in page.entries for message in render(entry, link_to)])
        if page.earlier:
            earlier = replace_query_param(self.request.build_absolute_uri(), "before", page.earlier)
            response["Link"] = f'<{earlier}>; rel="prev"'
        return response


class AISDKHistory(HistoryView):
    @Operation("list_ai_sdk_messages", [AISDKMessageOut], query=HistoryQuery)
    def get(self, request: Any, id: str) -> Response:
        """The `messages` of a Vercel AI SDK chat. If there are earlier ones, the `Link` header leads to them."""
        return self.history(id, history.render_ai_sdk)


class AGUIHistory(HistoryView):
    @Operation("list_ag_ui_messages", [AGUIMessageOut], query=HistoryQuery)
    def get(self, request: Any, id: str) -> Response:
        """The `initialMessages` of an AG-UI client. If there are earlier ones, the `Link` header leads to them."""
        return self.history(id, history.render_ag_ui)
