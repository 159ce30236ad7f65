from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from agentkit.admin.base import ReadOnlyAdmin
from agentkit.admin.filters import agent_filter
from agentkit.admin.search import Search
from agentkit.models import Decision


@admin.register(Decision)
class DecisionAdmin(ReadOnlyAdmin):
    list_display = ["decider", "verdict", "tool_name", "tenant", "created_at"]
    list_display_links = ["tool_name"]
    list_filter = ["verdict", agent_filter("agent_name"), "created_at"]
    search_fields = ["id", "execution_id", "turn_id", "conversation_id"]
    search = Search(user="decided_by", names=["tool_name__iexact", "tenant"])
    search_help_text = _("The username of whoever decided, a tool's name, a tenant or an id.")
    fields = [
        *("id", "tool_name", "verdict", "decider", "permission", "created_at"),
        *("tenant", "agent_name", "execution_id", "turn_id", "conversation_id"),
    ]

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).select_related("decided_by")

    @admin.display(description=_("decided by"))
    def decider(self, decision: Decision) -> str:
        return str(decision.decided_by or "-")
