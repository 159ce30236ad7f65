from functools import partial
from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from agentkit.admin import display
from agentkit.admin.base import AttemptAdmin, preformatted
from agentkit.admin.filters import agent_filter, only_filter
from agentkit.admin.search import Search
from agentkit.conf import settings
from agentkit.engine.verbs import checking, control
from agentkit.models import ToolExecution
from agentkit.text import as_text


@admin.register(ToolExecution)
class ToolExecutionAdmin(AttemptAdmin):
    change_list_template = "admin/agentkit/tool_executions.html"
    change_form_template = "admin/agentkit/tool_execution.html"
    list_display = ["who", "asked", "state", "created_at"]
    list_display_links = ["asked"]
    list_select_related = ["turn__conversation__owner"]
    actions = ["cancel", "mark_checked"]
    list_filter = [
        "status",
        only_filter("check", _("check"), "unchecked", _("Interrupted and unchecked")),
        "background",
        agent_filter("turn__agent_name"),
        "created_at",
    ]
    search_fields = ["id", "turn", "turn__conversation"]
    search = Search(user="turn__conversation__owner", names=["tool_name__iexact"])
    search_help_text = _("A username, a tool's name or an id.")
    fields = [
        *("id", "turn", "tool_name", "status_badge", "effect", "private", "its_arguments", "its_validated_arguments"),
        *("its_result", "its_error", "its_error_detail", "its_late_outcome", "approval_permission"),
        *("approval_expires_at", "decided_by", "decided_at", "decision_reason", "tool_call_id"),
        *("summary", "its_preview", "its_edited_arguments", "its_arguments_before_edit"),
        *("its_wait", "wait_by", "wait_expires_at", "its_early_answer", "background", "outcome_turn"),
        *("created_at", "started_at", "completed_at", "checked_by", "checked_at", "its_check_note"),
    ]

    its_arguments = preformatted("arguments", _("arguments"))
    its_validated_arguments = preformatted("validated_arguments", _("validated arguments"))
    its_result = preformatted("result", _("result"))
    its_late_outcome = preformatted("late_outcome", _("late outcome"))
    its_preview = preformatted("preview", _("preview"))
    its_edited_arguments = preformatted("edited_arguments", _("edited arguments"))
    its_arguments_before_edit = preformatted("arguments_before_edit", _("arguments before the edit"))
    its_check_note = preformatted("check_note", _("note of the check"))
    its_wait = preformatted("wait", _("wait"))
    its_early_answer = preformatted("early_answer", _("early answer"))

    @admin.display(description=_("owner"))
    def who(self, execution: ToolExecution) -> str:
        conversation = execution.turn.conversation
        return display.who(conversation.owner, conversation.tenant)

    @admin.display(description=_("tool call"))
    def asked(self, execution: ToolExecution) -> str:
        about = execution.summary or as_text(execution.validated_arguments or execution.arguments or "")
        return display.with_note(execution.tool_name or gettext("No name"), execution.effect, display.excerpt(about))

    @admin.display(description=_("status"))
    def state(self, execution: ToolExecution) -> str:
        late = execution.late_outcome and gettext("late outcome: %(status)s") % execution.late_outcome
        return display.with_note(self.status_badge(execution), late, execution.checked_at and gettext("checked"))

    def details(self, request: HttpRequest, row: ToolExecution) -> dict[str, Any]:
        is_unchecked = row.status == ToolExecution.Status.INTERRUPTED and row.checked_at is None
        can_check = is_unchecked and checking.may_check(request.user, row.turn.conversation.tenant)
        return {"can_check": can_check, "longest_note": checking.LONGEST_NOTE}

    def has_check_permission(self, request: HttpRequest) -> bool:
        # A checker answers for one tenant at a time, so the verb asks it about each row.
        return bool(settings.PERMISSION_CHECKER) or request.user.has_perm(checking.PERMISSION)

    @admin.action(description=_("Mark selected interrupted calls as checked"), permissions=["check"])
    def mark_checked(self, request: HttpRequest, executions: Any) -> None:
        note = request.POST.get("note", "").replace("\r\n", "\n")  # as the browser counted it
        mark = partial(checking.mark_checked, by=request.user, note=note)
        if count := self.apply_to_each(request, executions, mark, "Marked as checked."):
            message = ngettext("Marked %d call as checked.", "Marked %d calls as checked.", count)
            self.message_user(request, message % count)

    def has_cancel_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("agentkit.cancel_turn")

    @admin.action(description=_("Cancel selected background calls"), permissions=["cancel"])
    def cancel(self, request: HttpRequest, executions: Any) -> None:
        if count := self.apply_to_each(request, executions, control.cancel, "Cancelled."):
            self.message_user(request, ngettext("Cancelled %d call.", "Cancelled %d calls.", count) % count)
