from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import FileResponse, Http404, HttpRequest
from django.urls import path
from django.utils.translation import gettext_lazy as _

from agentkit.admin.base import ReadOnlyAdmin, agent_filter, preformatted
from agentkit.models import Attachment, Conversation

SHOWN = 200


@admin.register(Conversation)
class ConversationAdmin(ReadOnlyAdmin):
    change_form_template = "admin/agentkit/conversation.html"
    list_display = ["id", "title", "agent_name", "owner", "tenant", "turn_count", "created_at"]
    list_select_related = ["owner"]
    list_filter = [agent_filter("agent_name"), "created_at"]
    fields = ["id", "title", "agent_name", "model", "owner", "tenant", "its_subject", "parent", "its_metadata"]

    its_metadata = preformatted("metadata", _("metadata"))

    @admin.display(description=_("turns"))
    def turn_count(self, conversation: Conversation) -> int:
        return conversation.last_turn_sequence

    @admin.display(description=_("subject"))
    def its_subject(self, conversation: Conversation) -> str:
        return f"{conversation.subject_type} {conversation.subject_id}" if conversation.subject_type else "-"

    def details(self, request: HttpRequest, row: Conversation) -> dict[str, Any]:
        return {
            "chat": list(row.messages.order_by("-sequence")[:SHOWN])[::-1],
            "earlier": max(row.last_message_sequence - SHOWN, 0),
            "turns": row.turns.order_by("-sequence")[:20],
            "totals": row.totals(),
        }

    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view(self.attachment_view)
        return [path("files/<slug:pk>/", view, name="agentkit_attachment"), *super().get_urls()]

    def attachment_view(self, request: HttpRequest, pk: str) -> FileResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        try:
            return Attachment.objects.get(pk=pk).download()
        except Attachment.DoesNotExist:
            raise Http404 from None
