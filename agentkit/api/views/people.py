"""For staff who may take over a conversation."""

from typing import Any

from django.db.models import Q
from rest_framework.response import Response

from agentkit.api import filters, requests, responses
from agentkit.api.base import Operation, View
from agentkit.api.pagination import LongestWithPeopleFirst
from agentkit.engine.verbs import people


class Inbox(View):
    pagination_class = LongestWithPeopleFirst
    filterset_class = filters.ConversationFilters

    @Operation("list_inbox", [responses.InboxEntryOut], query=requests.InboxQuery)
    def get(self, request: Any) -> Response:
        """The conversations that wait for a person, and those that this user holds. The longest wait is first."""
        rows = people.with_people_for(request.user, self.access.tenant)
        if not self.valid(requests.InboxQuery, request.query_params)["colleagues"]:
            rows = rows.filter(Q(held_by=None) | Q(held_by=request.user))
        rows = rows.select_related("subject_type").with_holder_names()
        page = self.paginate_queryset(self.filter_queryset(rows)) or []
        shown = responses.InboxEntryOut(page, many=True, context={"reasons": people.reasons_for(page)})
        return self.get_paginated_response(shown.data)


class TakeOver(View):
    @Operation("take_over", responses.ConversationOut, takes=requests.TakeOver, errors=(409,))
    def post(self, request: Any, id: str) -> Response:
        """Cancels the agent's turns. It gets no more until the conversation is handed back."""
        conversation = self.access.readable_at_top(id)
        data = self.valid(requests.TakeOver, request.data)
        return self.one(responses.ConversationOut, people.take_over(conversation, by=request.user, **data))


class Reply(View):
    @Operation("reply", responses.MessageOut, 201, takes=requests.Reply, header="Idempotency-Key", errors=(409, 422))
    def post(self, request: Any, id: str) -> Response:
        """Writes to the owner as this member of staff. It takes over too."""
        conversation = self.access.readable_at_top(id)
        text = self.valid(requests.Reply, request.data)["text"]
        key = request.headers.get("Idempotency-Key")
        message = people.reply(conversation, text, by=request.user, idempotency_key=key)
        return self.one(responses.MessageOut, message, 201)


class HandBack(View):
    @Operation("hand_back", responses.ConversationOut, takes=requests.HandBack, errors=(409,))
    def post(self, request: Any, id: str) -> Response:
        conversation = self.access.readable_at_top(id)
        data = self.valid(requests.HandBack, request.data)
        return self.one(responses.ConversationOut, people.hand_back(conversation, by=request.user, **data))
