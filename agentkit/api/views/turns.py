from functools import wraps
from typing import Any

from asgiref.sync import sync_to_async
from django.http.response import HttpResponseBase
from django.utils.translation import gettext
from rest_framework.response import Response

from agentkit.api import edits, filters, live, parsers, requests, responses, throttles
from agentkit.api.base import Operation, View
from agentkit.api.pagination import InSequence, OldestFirst
from agentkit.engine.verbs.control import cancel, retry
from agentkit.engine.verbs.rating import rate
from agentkit.engine.verbs.sending import send
from agentkit.engine.verbs.waiting import wait_for
from agentkit.exceptions import NotAllowed
from agentkit.models import Turn
from agentkit.streaming.encoders.base import Encoder
from agentkit.streaming.events import Cursor


class ConversationTurns(View):
    parser_classes = [parsers.JSONParser, parsers.MultiPartParser, parsers.FormParser]
    pagination_class = InSequence
    filterset_class = filters.TurnFilters

    @Operation("list_conversation_turns", [responses.TurnOut])
    def get(self, request: Any, id: str) -> Response:
        """Oldest first, without withdrawn turns."""
        conversation = self.access.readable(id)
        return self.page(responses.TurnOut, conversation.turns.not_withdrawn().prefetch_related("attachments"))

    @Operation("send", responses.TurnOut, 202, takes=requests.NewTurn, header="Idempotency-Key", errors=(409, 422))
    def post(self, request: Any, id: str) -> Response:
        conversation = self.access.conversations().top_level().get(pk=id)
        throttles.count_turn(request.user)
        data = self.valid(requests.NewTurn, request.data)
        keeps_files = data.pop("keep_files")
        if data.get("replaces"):
            data["replaces"] = edits.turn_to_replace(conversation, data["replaces"])
            if keeps_files:
                data["files"] = [*map(edits.copy_of, edits.sent_with(data["replaces"])), *data["files"]]
        turn = send(conversation, **data, idempotency_key=request.headers.get("Idempotency-Key"))
        return self.one(responses.TurnOut, turn, 202)


class Turns(View):
    filterset_class = filters.TurnFilters

    @Operation("list_turns", [responses.TurnOut])
    def get(self, request: Any) -> Response:
        """Newest first, without child turns or withdrawn ones."""
        rows = self.access.turns().not_withdrawn().filter(conversation__parent=None)
        return self.page(responses.TurnOut, rows.prefetch_related("attachments"))


class TurnDetail(View):
    @Operation("get_turn", responses.TurnOut, query=requests.WaitQuery)
    def get(self, request: Any, id: str) -> Response:
        turn = self.access.turns().get(pk=id)
        seconds = self.valid(requests.WaitQuery, request.query_params)["wait"]
        if seconds and not turn.has_ended and not hasattr(request, "agentkit_wait"):
            place = live.Place(request.user)
            if live.is_asgi(request):
                request._request.agentkit_wait = (place, id, seconds)
            else:
                with place:
                    turn = wait_for(turn, seconds)
        return self.one(responses.TurnOut, turn)

    @classmethod
    def as_view(cls, **initkwargs: Any) -> Any:
        view = super().as_view(**initkwargs)

        # DRF's views are sync. Under ASGI the waiting is done out here, between two calls of one.
        @wraps(view)
        async def long_poll(request: Any, *args: Any, **kwargs: Any) -> Any:
            response = await sync_to_async(view)(request, *args, **kwargs)
            if not hasattr(request, "agentkit_wait"):
                return response
            await live.until_settled(*request.agentkit_wait)
            return await sync_to_async(view)(request, *args, **kwargs)

        return long_poll


class Tree(View):
    @Operation("get_turn_tree", responses.WholeTreeOut)
    def get(self, request: Any, id: str) -> Response:
        """A turn with its descendants."""
        turn = self.access.turns().get(pk=id)
        children: dict[str | None, list[Turn]] = {}
        for each in (
            Turn.objects.filter(root_turn=turn.root_turn_id or turn.pk)
            .select_related("conversation")
            .order_by("created_at")
        ):
            children.setdefault(each.parent_turn_id, []).append(each)
        return Response(responses.WholeTreeOut(turn, context={"children": children}).data)


class Cancel(View):
    @Operation("cancel_turn", responses.TurnOut, errors=(409,))
    def post(self, request: Any, id: str) -> Response:
        return self.one(responses.TurnOut, cancel(self.access.turns().get(pk=id)))


class Retry(View):
    @Operation("retry_turn", responses.TurnOut, 202, errors=(409,))
    def post(self, request: Any, id: str) -> Response:
        turn = self.access.turns().get(pk=id)
        # It runs with the agents that its group had then.
        definition = turn.engine_options.definition or {}
        if not self.access.may_use_all(definition.get("agents", [])):
            raise NotAllowed(gettext("One of this turn's agents is no longer available to you."))
        throttles.count_turn(request.user)
        return self.one(responses.TurnOut, retry(turn), 202)


class Rating(View):
    @Operation("rate_turn", responses.TurnOut, takes=requests.Rating, errors=(409,))
    def post(self, request: Any, id: str) -> Response:
        """It replaces any earlier rating and comment."""
        turn = self.access.turns().get(pk=id)
        data = self.valid(requests.Rating, request.data)
        return self.one(responses.TurnOut, rate(turn, data["value"], by=request.user, comment=data["comment"]))


class ToolExecutions(View):
    pagination_class = InSequence
    filterset_class = filters.ToolExecutionFilters

    @Operation("list_tool_executions", [responses.ToolExecutionOut])
    def get(self, request: Any, id: str) -> Response:
        turn = self.access.turns().select_related("conversation").get(pk=id)
        return self.page(responses.ToolExecutionOut, turn.tool_executions.all())


class ModelCalls(View):
    pagination_class = OldestFirst
    filterset_class = filters.Filters

    @Operation("list_model_calls", [responses.ModelCallOut])
    def get(self, request: Any, id: str) -> Response:
        return self.page(responses.ModelCallOut, self.access.turns().get(pk=id).model_calls.all())


class Events(View):
    @Operation("watch_turn", "text/event-stream", query=requests.EventsQuery, header="Last-Event-ID", errors=(204,))
    def get(self, request: Any, id: str) -> HttpResponseBase:
        """Server-sent events, until the turn ends."""
        turn = self.access.turns().get(pk=id)
        query = self.valid(requests.EventsQuery, request.query_params)
        cursor = Cursor.parse(request.headers.get("Last-Event-ID") or query.get("last_event_id"))
        if cursor.entries and cursor.is_at_end(turn):
            return Response(status=204)  # which stops an EventSource from reconnecting
        return live.event_stream(request, turn.pk, Encoder(), cursor)
