from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from agentkit.admin.base import AttemptAdmin, agent_filter, preformatted, pretty
from agentkit.engine import prompt
from agentkit.models import ModelCall


@admin.register(ModelCall)
class ModelCallAdmin(AttemptAdmin):
    change_form_template = "admin/agentkit/model_call.html"
    list_display = [
        *("id", "provider", "model", "status_badge", "input_tokens", "output_tokens", "cost", "latency_ms"),
        *("its_turn", "created_at"),
    ]
    list_filter = ["status", agent_filter("agent_name"), "created_at"]
    search_fields = ["id", "turn"]
    fields = [
        *("id", "turn", "owner", "tenant", "agent_name", "label", "provider", "model", "status_badge"),
        *("finish_reason", "its_usage", "cost", "latency_ms", "its_error", "its_error_detail", "created_at"),
    ]

    its_usage = preformatted("usage", _("usage"))

    def details(self, request: HttpRequest, row: ModelCall) -> dict[str, Any]:
        # Seeing what was spent is not leave to read what was said.
        may_read = any(request.user.has_perm(f"agentkit.view_{name}") for name in ("conversation", "message"))
        given = prompt.replay(row) if may_read else None
        return {"prompt": given, "tools": given and given.tools and pretty(given.tools)}
