"""Endpoints for existing chat UIs. They post their whole history; only the newest user message is believed."""

import re
from contextlib import suppress
from typing import Any

from django.http.response import HttpResponseBase
from django.utils.translation import gettext
from rest_framework import serializers
from rest_framework.response import Response

from agentkit.api import fields, histories, live, parts, throttles
from agentkit.api.base import Operation, View
from agentkit.api.outline import MOST_MESSAGES
from agentkit.api.requests import Input
from agentkit.engine.verbs.approvals import approve, deny
from agentkit.engine.verbs.sending import send
from agentkit.exceptions import Conflict, InvalidInput
from agentkit.models import Conversation, Turn
from agentkit.streaming.encoders import ai_sdk
from agentkit.streaming.encoders.ag_ui import AGUIEncoder
from agentkit.text import clean

VERSION_HEADER = "X-AI-SDK-Version"


class Resumption(Input):
    interruptId = fields.Text(max_length=32)
    status = fields.Choice(["resolved", "cancelled"])
    payload = serializers.JSONField(
        required=False, allow_null=True, help_text='`{"approved": true}` approves. Edited arguments are refused.'
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        payload = attrs["payload"] if isinstance(attrs.get("payload"), dict) else {}
        is_approved = attrs["status"] == "resolved" and payload.get("approved") is True
        # The call would run with its stored arguments, which are not what this person agreed to.
        for name in ("editedArgs", "arguments"):
            if is_approved and payload.get(name) not in (None, {}, [], ""):
                message = gettext("A call's arguments can't be edited. Approve it without `{name}`, or decline it.")
                raise serializers.ValidationError({"payload": [message.format(name=name)]})
        return {**attrs, "is_approved": is_approved}


class AGUIRun(Input):
    threadId = fields.Text(max_length=64, help_text="A conversation's id.")
    runId = fields.Text(max_length=255)
    messages = fields.List(fields.Object(), most=MOST_MESSAGES)
    resume = fields.List(Resumption(), most="MAX_CALLS_A_REPLY", required=False)


class AISDKChat(Input):
    id = fields.Text(max_length=64, help_text="A conversation's id.")
    messages = fields.List(fields.Object(), most=MOST_MESSAGES)


class ChatClientView(View):
    parser_classes = [histories.HistoryParser]

    def initial(self, request: Any, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if request.method == "POST" and isinstance(request.data, histories.History):  # an empty body is none
            request.data.load()

    def conversation(self, pk: str) -> Conversation:
        with live.Place(self.request.user):  # tried now, so that a refused request has started and decided nothing
            return self.access.conversations().top_level().get(pk=pk)

    def turn_for(self, conversation: Conversation, messages: list[dict[str, Any]]) -> Turn:
        """A new turn for a new message, the same one for a message sent before, and otherwise the latest."""
        asked = next((message for message in reversed(messages) if message.get("role") == "user"), None)
        if asked is None:
            return conversation.turns.latest("sequence")
        if not (isinstance(asked.get("id"), str) and 0 < len(asked["id"]) <= 200):
            raise InvalidInput(gettext("The user's message needs an id, of at most 200 characters."), field="messages")
        message_id = clean(asked["id"])
        if stored := conversation.turns.filter(messages=message_id).first():
            return stored
        throttles.count_turn(self.request.user)
        text, files = parts.parse(asked.get("parts", asked.get("content")))
        return send(conversation, text, files=files, idempotency_key=f"message:{message_id}")


class AGUI(ChatClientView):
    parser_classes = [histories.WholeHistoryParser]

    @Operation("run_ag_ui", "text/event-stream", takes=AGUIRun, errors=(404, 409, 422))
    def post(self, request: Any) -> HttpResponseBase:
        """An AG-UI run."""
        data = self.valid(AGUIRun, request.data)
        conversation = self.conversation(data["threadId"])
        for answer in data.get("resume", ()):
            decide = approve if answer["is_approved"] else deny
            with suppress(Conflict):  # already decided, as when a run is posted again
                decide(self.access.execution(answer["interruptId"]), by=request.user)
        turn = self.turn_for(conversation, data["messages"])
        run = {"threadId": data["threadId"], "runId": data["runId"]}
        # A snapshot of part of a history would make the client drop the rest.
        earlier = None if _is_partial(request.data) else request.data.earlier
        encoder = AGUIEncoder(turn.pk, run, earlier, data["messages"], is_before_1=_is_before_ag_ui_1(request.data))
        return live.event_stream(request, turn.pk, encoder)


class AISDK(ChatClientView):
    @Operation("chat_ai_sdk", "text/event-stream", takes=AISDKChat, header=VERSION_HEADER, errors=(404, 409, 422))
    def post(self, request: Any) -> HttpResponseBase:
        """A chat request of the Vercel AI SDK."""
        data = self.valid(AISDKChat, request.data)
        version = _ai_sdk_version(request)
        turn = self.turn_for(self.conversation(data["id"]), data["messages"])
        return live.event_stream(request, turn.pk, ai_sdk.AISDKEncoder(turn.pk, version))


class AISDKResume(View):
    @Operation("resume_ai_sdk", "text/event-stream", header=VERSION_HEADER, errors=(204,))
    def get(self, request: Any, id: str) -> HttpResponseBase:
        """Replays the conversation's active turn, if it has one."""
        version = _ai_sdk_version(request)
        turn = self.access.conversations().get(pk=id).turns.active().first()
        if turn is None:
            return Response(status=204)
        return live.event_stream(request, turn.pk, ai_sdk.AISDKEncoder(turn.pk, version))


def _is_partial(body: dict[str, Any]) -> bool:
    properties = body.get("forwardedProps")
    return isinstance(properties, dict) and properties.get("partialHistory") is True


def _is_before_ag_ui_1(body: dict[str, Any]) -> bool:
    """The official client has always sent `forwardedProps`, and since 1.0 it also states its version."""
    return "forwardedProps" in body and "protocolVersion" not in body


def _ai_sdk_version(request: Any) -> ai_sdk.Version:
    """Nothing in the body tells. Only some releases name themselves in User-Agent, and browsers may not let them."""
    if stated := request.headers.get(VERSION_HEADER):
        if version := ai_sdk.parse_version(stated):
            return version
        message = gettext("This must be the version of the `ai` package, such as 5 or 7.0.12.")
        raise InvalidInput(message, field=VERSION_HEADER)
    named = re.search(r"\bai-sdk/([0-9]\S*)", request.headers.get("User-Agent", ""))
    return (named and ai_sdk.parse_version(named[1])) or ai_sdk.configured_version()
