from typing import Any

from django.http import FileResponse
from django.http.response import HttpResponseBase
from django.utils.translation import gettext
from rest_framework.response import Response

from agentkit.api import filters, live, requests, responses
from agentkit.api.base import Operation, View
from agentkit.api.pagination import InSequence
from agentkit.engine.verbs import inputs
from agentkit.engine.verbs.control import cancel
from agentkit.engine.verbs.conversations import change, delete, start
from agentkit.engine.verbs.files import MEDIA_TYPES
from agentkit.exceptions import InvalidInput
from agentkit.models import AgentGroup, Attachment
from agentkit.streaming.encoders.base import Encoder


class Agents(View):
    @Operation("list_agents", [responses.AgentOut])
    def get(self, request: Any) -> Response:
        """The agents that this user may talk to."""
        return self.whole(responses.AgentOut, self.access.agents.values())


class Conversations(View):
    filterset_class = filters.ConversationFilters

    @Operation("list_conversations", [responses.ConversationOut])
    def get(self, request: Any) -> Response:
        """Newest first."""
        rows = self.access.conversations().top_level().select_related("subject_type").with_holder_names()
        return self.page(responses.ConversationOut, rows)

    @Operation(
        "start_conversation", responses.ConversationOut, 201, takes=requests.NewConversation, header="Idempotency-Key"
    )
    def post(self, request: Any) -> Response:
        data = self.valid(requests.NewConversation, request.data)
        agent: Any = self._group(data.pop("group")) if "group" in data else self.access.agent(data.pop("agent"))
        if data.get("subject") is not None:
            data["subject"] = self.access.subject(agent, data["subject"])
        if key := request.headers.get("Idempotency-Key"):
            # Apart from the project's own keys, or a user could make the conversation that a nightly job will get.
            body = {name: str(getattr(value, "pk", value)) for name, value in data.items()}
            data["idempotency_key"] = inputs.digest("api", inputs.text(key, "idempotency_key", 255), body)
        conversation = start(agent, owner=request.user, tenant=self.access.tenant, **data)
        return self.one(responses.ConversationOut, conversation, 201)

    def _group(self, pk: str) -> AgentGroup:
        group = self.access.groups().filter(pk=pk).first()
        if group is None or not self.access.may_use_all(group.all_agent_names):
            raise InvalidInput(gettext("No such group is available to you."), field="group")
        return group


class ConversationDetail(View):
    @Operation("get_conversation", responses.ConversationDetailOut)
    def get(self, request: Any, id: str) -> Response:
        return self.one(responses.ConversationDetailOut, self.access.readable(id))

    @Operation("change_conversation", responses.ConversationDetailOut, takes=requests.ConversationChange)
    def patch(self, request: Any, id: str) -> Response:
        conversation = self.access.conversations().get(pk=id)
        changes = self.valid(requests.ConversationChange, request.data)
        return self.one(responses.ConversationDetailOut, change(conversation, **changes))

    @Operation("delete_conversation", status=204, errors=(409,))
    def delete(self, request: Any, id: str) -> Response:
        """Cancels what is running, and removes the transcript and its files."""
        delete(self.access.conversations().top_level().get(pk=id))
        return Response(status=204)


class Messages(View):
    pagination_class = InSequence
    filterset_class = filters.MessageFilters

    @Operation("list_messages", [responses.MessageOut])
    def get(self, request: Any, id: str) -> Response:
        """Oldest first, without those that an edit has withdrawn."""
        return self.page(responses.MessageOut, self.access.readable(id).messages.for_owner())


class Events(View):
    encoder_class = Encoder

    @Operation(
        "watch_conversation", "text/event-stream", query=requests.ConversationEventsQuery, header="Last-Event-ID"
    )
    def get(self, request: Any, id: str) -> HttpResponseBase:
        """Server-sent events: every turn, added message and change of hands. Rejoin when it ends."""
        return live.conversation_stream(request, self.access.readable_at_top(id), self.encoder_class())


class Cancel(View):
    @Operation("cancel_conversation_turns", responses.ConversationOut)
    def post(self, request: Any, id: str) -> Response:
        """Ends the active turn and all queued ones, if there are any. Background calls go on."""
        return self.one(responses.ConversationOut, cancel(self.access.conversations().top_level().get(pk=id)))


class AttachmentFile(View):
    @Operation("download_attachment", " ".join([*MEDIA_TYPES, "*/*"]))
    def get(self, request: Any, id: str) -> FileResponse:
        """A file that was sent with a turn or, for the owner alone, one that a tool gave."""
        attachment = Attachment.objects.select_related("turn__conversation").get(pk=id, private=False)
        if attachment.tool_execution_id:
            self.access.conversations().get(pk=attachment.turn.conversation.top_id)
        elif attachment.turn.internal:
            raise Attachment.DoesNotExist
        else:
            self.access.readable(attachment.turn.conversation_id)
        return attachment.download()
