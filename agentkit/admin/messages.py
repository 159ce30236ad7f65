from django.contrib import admin
from django.utils.translation import gettext_lazy as _

from agentkit.admin.base import ReadOnlyAdmin, agent_filter, preformatted
from agentkit.blocks import calls_of
from agentkit.models import Message


@admin.register(Message)
class MessageAdmin(ReadOnlyAdmin):
    list_display = ["id", "excerpt", "role", "kind", "sequence", "its_turn", "its_conversation", "created_at"]
    list_filter = ["role", "kind", agent_filter("conversation__agent_name"), "created_at"]
    search_fields = ["id", "turn", "conversation"]
    fields = [
        *("id", "conversation", "turn", "sequence", "role", "kind", "agent_name", "internal", "its_content"),
        *("tool_execution", "provider_message_id", "its_metadata", "created_at"),
    ]

    its_content = preformatted("content", _("content"))
    its_metadata = preformatted("metadata", _("metadata"))

    @admin.display(description=_("text"))
    def excerpt(self, message: Message) -> str:
        return message.text[:80] or ", ".join(call["name"][:64] for call in calls_of(message.content))
