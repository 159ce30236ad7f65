"""What `agentkit.chat_urls` changes in the API's views: only one's own rows, and nothing on models or money."""

from dataclasses import replace
from typing import Any

from django.db.models import Q
from django.utils.functional import cached_property
from django.utils.translation import gettext
from rest_framework.exceptions import NotFound
from rest_framework.response import Response

from agentkit.api import responses
from agentkit.api.access import Access
from agentkit.api.base import View
from agentkit.exceptions import LimitExceeded
from agentkit.models import AgentGroup, Conversation, ToolExecution, Turn
from agentkit.models.turn import INPUT_REJECTED
from agentkit.streaming.encoders.base import Encoder
from agentkit.streaming.events import Event


def _without_details(shown: dict[str, Any]) -> dict[str, Any]:
    """An error's message may name a model, a price or a cap. A chat chooses its own words by the code."""
    if not shown.get("error") or shown["error"]["code"] == INPUT_REJECTED:  # whose words are meant for the customer
        return shown
    return shown | {"error": {"code": shown["error"]["code"], "message": gettext("This could not be finished.")}}


class CustomerEncoder(Encoder):
    def encode(self, batch: list[Event]) -> str:
        return super().encode([replace(event, data=_without_details(event.data)) for event in batch])


class ConversationOut(responses.ConversationOut):
    class Meta(responses.ConversationOut.Meta):
        fields = ["id", "agent", "title", "subject", "held_by", "waits_for_person", "created_at", "updated_at"]


class TurnOut(responses.TurnOut):
    class Meta(responses.TurnOut.Meta):
        fields = [
            *("id", "conversation", "sequence", "status", "input", "attachments", "error"),
            *("rating", "rating_comment", "created_at"),
        ]

    def to_representation(self, turn: Turn) -> dict[str, Any]:
        return _without_details(super().to_representation(turn))


class ToolExecutionOut(responses.ToolExecutionOut):
    def to_representation(self, execution: ToolExecution) -> dict[str, Any]:
        return _without_details(super().to_representation(execution))


# By the kind of row, so that a view that would show any other kind fails rather than shows it.
_SERIALIZERS = {Conversation: ConversationOut, Turn: TurnOut, ToolExecution: ToolExecutionOut}


class CustomerAccess(Access):
    """Staff get nothing more here than anyone else, and nobody gets groups."""

    may_take_over = False

    def _allows(self, at: str) -> Q:
        return Q(**{f"{at}agent_name__in": list(self.agents)})

    def groups(self) -> Any:
        return AgentGroup.objects.none()

    def execution(self, pk: str) -> ToolExecution:
        execution = super().execution(pk)
        if execution.turn.conversation.owner_id != self.user.pk:
            raise NotFound
        return execution


class ForCustomers(View):
    @cached_property
    def access(self) -> Access:
        return CustomerAccess(self.request)

    def valid(self, serializer_class: Any, data: Any, **options: Any) -> dict[str, Any]:
        """A project may trust a conversation's metadata, and a chat has no use for it."""
        given = super().valid(serializer_class, data, **options)
        return {name: value for name, value in given.items() if name != "metadata"}

    def one(self, serializer_class: Any, row: Any, status: int = 200) -> Response:
        return super().one(_SERIALIZERS[serializer_class.Meta.model], row, status)

    def page(self, serializer_class: Any, rows: Any) -> Response:
        return super().page(_SERIALIZERS[serializer_class.Meta.model], rows)

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, LimitExceeded) and exc.code == "spending_cap":
            exc = LimitExceeded(gettext("The assistant is not available now."), code=exc.code)
        return super().handle_exception(exc)


def for_customers(view: type[View], *methods: str, **attributes: Any) -> Any:
    """The view with only these methods."""
    narrowed: Any = type(
        view.__name__, (ForCustomers, view), {"http_method_names": [*methods, "options"], **attributes}
    )
    return narrowed.as_view()
