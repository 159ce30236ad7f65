from django.contrib import admin
from django.utils.translation import gettext_lazy as _

from agentkit.admin.base import AttemptAdmin, agent_filter, preformatted
from agentkit.models import ToolExecution


@admin.register(ToolExecution)
class ToolExecutionAdmin(AttemptAdmin):
    change_list_template = "admin/agentkit/tool_executions.html"
    list_display = ["id", "tool_name", "status_badge", "effect", "has_late_outcome", "its_turn", "created_at"]
    list_filter = ["status", agent_filter("turn__agent_name"), "created_at"]
    search_fields = ["id", "turn"]
    fields = [
        *("id", "turn", "tool_name", "status_badge", "effect", "private", "its_arguments", "its_validated_arguments"),
        *("its_result", "its_error", "its_error_detail", "its_late_outcome", "approval_permission"),
        *("approval_expires_at", "decided_by", "decided_at", "decision_reason", "tool_call_id"),
        *("created_at", "started_at", "completed_at"),
    ]

    its_arguments = preformatted("arguments", _("arguments"))
    its_validated_arguments = preformatted("validated_arguments", _("validated arguments"))
    its_result = preformatted("result", _("result"))
    its_late_outcome = preformatted("late_outcome", _("late outcome"))

    @admin.display(description=_("late outcome"))
    def has_late_outcome(self, execution: ToolExecution) -> str:
        return str(execution.late_outcome["status"]) if execution.late_outcome else "-"
