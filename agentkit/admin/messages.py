from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agentkit.admin import display
from agentkit.admin.base import ReadOnlyAdmin, preformatted
from agentkit.admin.conversations import SHOWN
from agentkit.admin.filters import agent_filter
from agentkit.admin.search import Found, Search
from agentkit.blocks import calls_of
from agentkit.models import Conversation, Message


@admin.register(Message)
class MessageAdmin(ReadOnlyAdmin):
    list_display = ["who", "said", "created_at", "in_context"]
    list_display_links = ["said"]
    list_filter = ["role", "kind", agent_filter("conversation__agent_name"), "created_at"]
    search_fields = ["id", "turn", "conversation", "tool_execution"]
    search = Search(user="conversation__owner", said_in="id")
    search_help_text = _("A username, words that were said, or both in that order. Or an id.")
    fields = [
        *("id", "conversation", "turn", "sequence", "role", "kind", "agent_name", "author", "internal"),
        *("its_content", "rejection", "withdrawn_at_turn", "tool_execution"),
        *("provider_message_id", "its_metadata", "created_at"),
    ]

    its_content = preformatted("content", _("content"))
    its_metadata = preformatted("metadata", _("metadata"))

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).select_related("conversation__owner", "author")

    def get_list_display(self, request: HttpRequest) -> Any:
        may_read = self.may_view(request, Conversation)
        return [name for name in super().get_list_display(request) if may_read or name != "in_context"]

    def prepare_page(self, rows: list[Any], found: Found) -> None:
        for row in rows:
            row.excerpt = display.excerpt(row.text, found.words) or display.excerpt(_in_place_of_words(row))

    @admin.display(description=_("owner"))
    def who(self, message: Message) -> str:
        return display.who(message.conversation.owner, message.conversation.tenant)

    @admin.display(description=_("what was said"))
    def said(self, message: Any) -> str:
        return display.with_note(
            message.excerpt or gettext("No words"),
            display.speaker(message),
            message.kind != Message.Kind.TEXT and message.get_kind_display(),
            message.internal and gettext("hidden from the owner"),
            message.is_withdrawn and gettext("withdrawn"),
            message.rejection and gettext("kept from the model"),
        )

    @admin.display(description=_("conversation"))
    def in_context(self, message: Message) -> str:
        url = reverse(
            "admin:agentkit_conversation_change", args=[message.conversation_id], current_app=self.admin_site.name
        )
        until = message.sequence + SHOWN // 2
        return format_html('<a href="{}?until={}#{}">{}</a>', url, until, message.pk, gettext("Read in context"))


def _in_place_of_words(message: Message) -> str:
    if message.kind == Message.Kind.HANDOVER:
        return display.change_of_hands(message)
    if execution := message.tool_execution:
        return f"{execution.tool_name} → {execution.result_block()['text']}"
    files = [block["name"] for block in message.content if block["type"] == "file"]
    return ", ".join([*(call["name"] for call in calls_of(message.content)), *files])
