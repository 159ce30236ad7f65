from collections.abc import Callable
from typing import Any

from celery import current_app
from django.contrib import admin, messages
from django.http import HttpRequest
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from agentkit.admin import waterfall
from agentkit.admin.base import AttemptAdmin, agent_filter, preformatted
from agentkit.conf import settings
from agentkit.engine.verbs import control
from agentkit.exceptions import Conflict
from agentkit.models import Turn


@admin.register(Turn)
class TurnAdmin(AttemptAdmin):
    change_form_template = "admin/agentkit/turn.html"
    list_display = ["id", "status_badge", "note", "agent_name", "excerpt", "cost", "its_conversation", "created_at"]
    list_filter = ["status", agent_filter("agent_name"), "created_at"]
    search_fields = ["id", "conversation"]
    actions = ["cancel", "retry"]
    fields = [
        *("id", "conversation", "sequence", "agent_name", "model", "status_badge", "input", "output_text"),
        *("its_output_data", "its_error", "its_error_detail", "its_usage", "cost", "its_options", "recoveries"),
        *("parent_turn", "root_turn", "absorbed_by"),
        *("created_at", "started_at", "heartbeat_at", "wake_at", "completed_at"),
    ]

    its_output_data = preformatted("output_data", _("output data"))
    its_usage = preformatted("usage", _("usage"))
    its_options = preformatted("options", _("options"))

    @admin.display(description=_("input"))
    def excerpt(self, turn: Turn) -> str:
        return turn.input[:60]

    @admin.display(description=_("note"))
    def note(self, turn: Turn) -> str:
        if turn.status == Turn.Status.PENDING and not turn.started_at:
            return gettext("never claimed by a worker") if turn.active else gettext("queued")
        return str(turn.error["code"]) if turn.error else ""

    def details(self, request: HttpRequest, row: Turn) -> dict[str, Any]:
        can_retry = row.has_ended and row.status != Turn.Status.COMPLETED
        return {
            "bars": waterfall.bars_of(row),
            "totals": row.totals(),
            "unclaimed": _why_unclaimed(row),
            "can_cancel": not row.has_ended and self.has_cancel_permission(request),
            "can_retry": can_retry and self.has_retry_permission(request),
        }

    def has_cancel_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("agentkit.cancel_turn")

    def has_retry_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("agentkit.retry_turn")

    @admin.action(description=_("Cancel selected turns"), permissions=["cancel"])
    def cancel(self, request: HttpRequest, turns: Any) -> None:
        if count := self._apply(request, turns, control.cancel, "Cancelled."):
            self.message_user(request, ngettext("Cancelled %d turn.", "Cancelled %d turns.", count) % count)

    @admin.action(description=_("Retry selected turns"), permissions=["retry"])
    def retry(self, request: HttpRequest, turns: Any) -> None:
        if count := self._apply(request, turns, control.retry, "Retried."):
            self.message_user(request, ngettext("Retried %d turn.", "Retried %d turns.", count) % count)

    def _apply(self, request: HttpRequest, turns: Any, verb: Callable[[Turn], Turn], record: str) -> int:
        count = 0
        for turn in turns:
            try:
                verb(turn)
            except (Conflict, Turn.DoesNotExist) as error:
                self.message_user(request, f"{turn.pk}: {error}", messages.WARNING)
            else:
                self.log_change(request, turn, record)
                count += 1
        return count


def _why_unclaimed(turn: Turn) -> str:
    if turn.started_at or turn.status not in (Turn.Status.PENDING, Turn.Status.STALE):
        return ""
    if turn.context_message_sequence is None:
        return gettext("This turn is queued behind an earlier one in its conversation.")
    if not (current_app.conf.broker_url or current_app.conf.broker_write_url):
        return gettext("No worker has ever claimed this turn. Celery has no broker: set CELERY_BROKER_URL.")
    return gettext(
        "No worker has ever claimed this turn. Most likely none is running, none reads the queue “%(queue)s”, or all "
        "are busy. Start one with: celery -A <project> worker -Q %(queue)s"
    ) % {"queue": settings.QUEUE or current_app.conf.task_default_queue}
