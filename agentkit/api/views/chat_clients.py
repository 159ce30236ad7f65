"""Endpoints for existing chat UIs. They post their whole history; only the newest user message is believed,
and the results of the tools that they were asked to run.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from django.http.response import HttpResponseBase
from django.utils.translation import gettext
from rest_framework import serializers
from rest_framework.response import Response

from agentkit.api import client_edits, client_tools, fields, histories, links, live, parts, throttles, transcripts
from agentkit.api.base import Operation, View
from agentkit.api.edits import are_allowed_in
from agentkit.api.outline import MOST_MESSAGES
from agentkit.api.requests import Input
from agentkit.engine.verbs import argument_changes
from agentkit.engine.verbs.answers import resolve
from agentkit.engine.verbs.approvals import approve, deny
from agentkit.exceptions import Conflict, InvalidInput
from agentkit.models import Conversation, ToolExecution, Turn
from agentkit.streaming.encoders import ai_sdk
from agentkit.streaming.encoders.ag_ui import QUESTION, AGUIEncoder
from agentkit.text import clean

VERSION_HEADER = "X-AI-SDK-Version"
_DECLINED = "The user declined to answer."


def _anything(help_text: str) -> serializers.JSONField:
    return serializers.JSONField(required=False, allow_null=True, help_text=help_text)


class Resumption(Input):
    interruptId = fields.Text(max_length=32)
    status = fields.Choice(["resolved", "cancelled"])
    payload = serializers.JSONField(
        required=False,
        allow_null=True,
        help_text='The answer to a question. For an approval, `{"approved": true}`, with any changes as `editedArgs`.',
    )


class AGUIRun(Input):
    threadId = fields.Text(max_length=64, help_text="A conversation's id.")
    runId = fields.Text(max_length=255)
    messages = fields.List(fields.Object(), most=MOST_MESSAGES)
    resume = fields.List(Resumption(), most="MAX_CALLS_A_REPLY", required=False)


class AISDKChat(Input):
    id = fields.Text(max_length=64, help_text="A conversation's id.")
    messages = fields.List(fields.Object(), most=MOST_MESSAGES)
    # Of any type, since a page may have fields of its own with these names, for an agent that allows no edits.
    trigger = _anything("If the agent allows edits, `regenerate-message` answers the last message again.")
    messageId = _anything("If the agent allows edits, the last message's id here makes the request an edit of it.")
    rejoin = _anything("If true, the request replaces nothing, whatever its `trigger`.")


class ChatClientView(View):
    parser_classes = [histories.HistoryParser]
    catches_up = False

    def initial(self, request: Any, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if request.method == "POST" and isinstance(request.data, histories.History):  # an empty body is none
            request.data.load()

    def conversation(self, pk: str) -> Conversation:
        with live.Place(self.request.user):  # tried now, so that a refused request has started and decided nothing
            return self.access.conversations().top_level().get(pk=pk)

    def stored_turn(self, conversation: Conversation, messages: list[dict[str, Any]]) -> Turn | None:
        """The turn to show a client that has loaded its history, and has no new message."""
        asked = _newest_from_user(messages)
        if asked is None or not isinstance(asked.get("id"), str):
            return None
        message_id = clean(asked["id"][: client_edits.LONGEST_ID])
        return transcripts.turn_to_rejoin(conversation, message_id, catches_up=self.catches_up)

    def turn_for(self, conversation: Conversation, messages: list[dict[str, Any]], run_id: str | None = None) -> Turn:
        """A new turn for a new message, the same one for a message sent before, and otherwise the latest."""
        if (asked := _newest_from_user(messages)) is None:
            return conversation.turns.latest("sequence")
        message_id = client_edits.id_of(asked)
        if not are_allowed_in(conversation):
            run_id = None
        elif (sent := client_edits.turn_sent_as(conversation, message_id)) and transcripts.has_versions(sent):
            return transcripts.todays_version(sent)  # `send` would take the edited message for a misused key
        throttles.count_turn(self.request.user)
        text, files = parts.parse(client_edits.content_of(asked))
        key = client_edits.key_for(message_id)
        turn = client_edits.send_in_run(run_id, conversation, text, files=files, idempotency_key=key)
        return transcripts.todays_version(turn)


class AGUI(ChatClientView):
    parser_classes = [histories.WholeHistoryParser]
    catches_up = True  # it has no route to resume by

    @Operation("run_ag_ui", "text/event-stream", takes=AGUIRun, errors=(404, 409, 422))
    def post(self, request: Any) -> HttpResponseBase:
        """An AG-UI run.

        Its `forwardedProps` may be anything, and three keys are read. `partialHistory: true` says that earlier messages
        are left out. If the agent allows edits, `replaces` is the id of a user's message to edit or answer again, and
        `rejoin: true` says that the run replaces nothing.
        """
        data = self.valid(AGUIRun, request.data)
        conversation = self.conversation(data["threadId"])
        properties = _forwarded_properties(request.data)
        posted = client_edits.parse_ag_ui(data, properties) if are_allowed_in(conversation) else None
        # A client must answer its interrupts even to edit. They are withdrawn with their turn, and decide nothing.
        turn = client_edits.apply(posted, conversation, request.user) or self.go_on(conversation, data)
        run = {"threadId": data["threadId"], "runId": data["runId"]}
        # A snapshot of part of a history would make the client drop the rest.
        earlier = None if properties.get("partialHistory") is True else request.data.earlier
        link_to = links.to_files(request, levels_up=1)
        is_before_1 = _is_before_ag_ui_1(request.data)
        encoder = AGUIEncoder(turn.pk, run, earlier, data["messages"], link_to, is_before_1=is_before_1)
        return live.event_stream(request, turn.pk, encoder)

    def go_on(self, conversation: Conversation, data: dict[str, Any]) -> Turn:
        """For a run that replaces nothing: act on its answers, and find or send its turn."""
        user = self.request.user
        # All are read before any is acted on, so that a refused request has decided nothing.
        verbs = [
            _verb_for(self.access.execution(each["interruptId"].removesuffix(QUESTION)), each)
            for each in data.get("resume", ())
        ]
        # Found first, since an answer may end this turn and so begin the next.
        stored = self.stored_turn(conversation, data["messages"])
        for verb in verbs:
            with suppress(Conflict):  # already decided, as when a run is posted again
                verb(by=user)
        client_tools.apply(client_tools.parse_ag_ui(data["messages"]), conversation, user, are_text=True)
        return stored or self.turn_for(conversation, data["messages"], data["runId"])


class AISDK(ChatClientView):
    @Operation("chat_ai_sdk", "text/event-stream", takes=AISDKChat, header=VERSION_HEADER, errors=(404, 409, 422))
    def post(self, request: Any) -> HttpResponseBase:
        """A chat request of the Vercel AI SDK."""
        data = self.valid(AISDKChat, request.data)
        version = _ai_sdk_version(request)
        conversation = self.conversation(data["id"])
        answers = client_tools.parse_ai_sdk(data["messages"])
        client_tools.apply(answers, conversation, request.user)
        posted = client_edits.parse_ai_sdk(data) if are_allowed_in(conversation) else None
        turn = (
            client_edits.apply(posted, conversation, request.user)
            or client_tools.turn_that_asked(answers, conversation)
            or self.stored_turn(conversation, data["messages"])
            or self.turn_for(conversation, data["messages"])
        )
        # The client adds this stream to the message that holds the tool calls, so rejoining would show it all twice.
        cursor = client_tools.place_after(answers, turn)
        encoder = ai_sdk.AISDKEncoder(turn.pk, version, links.to_files(request, levels_up=1))
        return live.event_stream(request, turn.pk, encoder, cursor)


class AISDKResume(View):
    @Operation("resume_ai_sdk", "text/event-stream", header=VERSION_HEADER, errors=(204,))
    def get(self, request: Any, id: str) -> HttpResponseBase:
        """Rejoins the conversation's active turn, if it has one."""
        version = _ai_sdk_version(request)
        turn = self.access.conversations().get(pk=id).turns.active().first()
        if turn is None:
            return Response(status=204)
        encoder = ai_sdk.AISDKEncoder(turn.pk, version, links.to_files(request, levels_up=2))
        return live.event_stream(request, turn.pk, encoder)


def _newest_from_user(messages: list[dict[str, Any]]) -> dict[str, Any] | None:
    return next((message for message in reversed(messages) if message.get("role") == "user"), None)


def _verb_for(execution: ToolExecution, answer: dict[str, Any]) -> Callable[..., ToolExecution]:
    is_resolved = answer["status"] == "resolved"
    payload = answer.get("payload")
    if answer["interruptId"].endswith(QUESTION) or (execution.wait is not None and not execution.decided_at):
        return partial(resolve, execution, **{"result": payload} if is_resolved else {"error": _DECLINED})
    if is_resolved and isinstance(payload, dict) and payload.get("approved") is True:
        return partial(approve, execution, arguments=_edits_in(payload, execution))
    return partial(deny, execution)


def _edits_in(payload: dict[str, Any], execution: ToolExecution) -> Any:
    given = {name: payload[name] for name in ("editedArgs", "arguments") if payload.get(name) not in (None, {}, [], "")}
    for name in given:
        # The call would run with its stored arguments, which are not what this person agreed to.
        if len(given) > 1 or execution.private or not argument_changes.editable(execution):
            message = gettext("A call's arguments can't be edited. Approve it without `{name}`, or decline it.")
            raise InvalidInput(message.format(name=name), field="resume")
    return next(iter(given.values()), None)


def _forwarded_properties(body: dict[str, Any]) -> dict[str, Any]:
    properties = body.get("forwardedProps")
    return properties if isinstance(properties, dict) else {}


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
