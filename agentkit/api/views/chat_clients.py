"""Endpoints for existing chat UIs. They post their whole history; only the newest user message is believed."""

import base64
import binascii
from contextlib import suppress
from typing import Any

from django.core.files.base import ContentFile
from django.http.response import HttpResponseBase
from django.utils.translation import gettext
from rest_framework import serializers
from rest_framework.response import Response

from agentkit.api import fields, live, parsers, throttles
from agentkit.api.base import Operation, View
from agentkit.api.requests import Input
from agentkit.conf import settings
from agentkit.engine.verbs.approvals import approve, deny
from agentkit.engine.verbs.sending import send
from agentkit.exceptions import Conflict, InvalidInput
from agentkit.models import Conversation, Turn
from agentkit.streaming.encoders.ag_ui import AGUIEncoder
from agentkit.streaming.encoders.ai_sdk import AISDKEncoder
from agentkit.text import clean

MOST_MESSAGES = 20_000
MOST_PARTS = 1000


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
    parser_classes = [parsers.HistoryParser]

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
        text, files = _parse_parts(asked.get("parts", asked.get("content")))
        return send(conversation, text, files=files, idempotency_key=f"message:{message_id}")


class AGUI(ChatClientView):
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
        return live.event_stream(request, turn.pk, AGUIEncoder(turn.pk, run, data["messages"]))


class AISDK(ChatClientView):
    @Operation("chat_ai_sdk", "text/event-stream", takes=AISDKChat, errors=(404, 409, 422))
    def post(self, request: Any) -> HttpResponseBase:
        """A chat request of the Vercel AI SDK."""
        data = self.valid(AISDKChat, request.data)
        turn = self.turn_for(self.conversation(data["id"]), data["messages"])
        return live.event_stream(request, turn.pk, AISDKEncoder(turn.pk))


class AISDKResume(View):
    @Operation("resume_ai_sdk", "text/event-stream", errors=(204,))
    def get(self, request: Any, id: str) -> HttpResponseBase:
        """Replays the conversation's active turn, if it has one."""
        turn = self.access.conversations().get(pk=id).turns.active().first()
        return live.event_stream(request, turn.pk, AISDKEncoder(turn.pk)) if turn else Response(status=204)


def _parse_parts(parts: object) -> tuple[str, list[ContentFile]]:  # type: ignore[type-arg]
    if isinstance(parts, str):
        return parts, []
    if not (isinstance(parts, list) and all(isinstance(part, dict) for part in parts)):
        raise InvalidInput(gettext("The user's message has no content."), field="messages")
    if len(parts) > MOST_PARTS:
        message = gettext("The user's message has more than {limit} parts.")
        raise InvalidInput(message.format(limit=MOST_PARTS), field="messages")
    texts = [part.get("text") for part in parts if part.get("type") == "text"]
    if not all(isinstance(text, str) for text in texts):
        raise InvalidInput(gettext("A text part of the user's message needs a string as its text."), field="messages")
    files = [part for part in parts if "url" in part or "source" in part]
    if len(files) > settings.MAX_FILES:  # counted before any is decoded
        message = gettext("A turn takes at most {limit} files (MAX_FILES).")
        raise InvalidInput(message.format(limit=settings.MAX_FILES), field="files")
    return "\n".join(texts), [_parse_file(part) for part in files]


def _parse_file(part: dict[str, Any]) -> ContentFile:  # type: ignore[type-arg]
    source = part.get("source")
    scheme, _, encoded = _text_in(part, "url").partition(";base64,")
    name = _text_in(part, "filename")[-255:] or "file"
    if isinstance(source, dict) and source.get("type") == "data" and isinstance(source.get("value"), str):
        scheme, encoded = "data:", source["value"]
    if scheme.startswith("data:") and encoded:
        with suppress(binascii.Error, ValueError):
            return ContentFile(base64.b64decode(encoded, validate=True), name=name)
    raise InvalidInput(gettext("A file must be sent inline, in base64. No URL is ever fetched."), field="messages")


def _text_in(part: dict[str, Any], key: str) -> str:
    value = part.get(key)
    return value if isinstance(value, str) else ""
