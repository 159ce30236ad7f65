from typing import Any

from celery import current_app
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from agentkit.admin import display, filters, moving, replaying, retrying, waterfall
from agentkit.admin.base import AttemptAdmin, preformatted
from agentkit.admin.filters import agent_filter
from agentkit.admin.search import Search
from agentkit.admin.usage_sums import COUNTED_TURNS
from agentkit.conf import settings
from agentkit.engine.verbs import control
from agentkit.models import ReplayRun, Turn
from agentkit.models.tenant_limit import TenantLimit

# With more turns than this, their tool calls are not listed before a retry on another model.
MOST_EXPLAINED = 50


class KindFilter(admin.SimpleListFilter):
    title = _("kind")
    parameter_name = "kind"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("top", _("Without children or replays"))]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return queryset.filter(COUNTED_TURNS) if self.value() == "top" else queryset


@admin.register(Turn)
class TurnAdmin(AttemptAdmin):
    change_form_template = "admin/agentkit/turn.html"
    list_display = ["who", "said", "state", "its_cost", "created_at"]
    list_display_links = ["said"]
    list_select_related = ["conversation__owner"]
    list_filter = [
        *("status", filters.tenant_filter("conversation__tenant"), filters.UnderWayFilter, filters.ErrorFilter),
        *(filters.ProviderFilter, filters.EndedFilter, filters.RatingFilter, filters.ModelFilter, KindFilter),
        *(agent_filter("agent_name"), "created_at"),
    ]
    search_fields = ["id", "conversation", "parent_turn", "root_turn", "parent_tool_execution"]
    search = Search(user="conversation__owner", said_in="turn_id")
    search_help_text = _("A username, words that were said, or both in that order. Or an id.")
    actions = ["cancel", "retry", "retry_on_model", "replay"]
    fields = [
        *("id", "conversation", "sequence", "agent_name", "model", "status_badge", "input", "internal", "output_text"),
        *("its_output_data", "its_error", "its_error_detail", "its_usage", "cost", "its_options", "recoveries"),
        *("parent_turn", "parent_tool_execution", "root_turn", "absorbed_by", "withdrawn_by"),
        *("rating", "rating_comment", "rated_at"),
        *("created_at", "started_at", "heartbeat_at", "wake_at", "outage_since", "completed_at"),
    ]

    its_output_data = preformatted("output_data", _("output data"))
    its_usage = preformatted("usage", _("usage"))
    its_options = preformatted("options", _("options"))

    @admin.display(description=_("owner"))
    def who(self, turn: Turn) -> str:
        return display.who(turn.conversation.owner, turn.conversation.tenant)

    @admin.display(description=_("what was said"))
    def said(self, turn: Turn) -> str:
        answer = display.excerpt(turn.output_text)
        agent = display.agent(turn.agent_name)
        return display.with_note(_heading(turn), f"{agent}: {answer}" if answer else agent, display.rating(turn))

    @admin.display(description=_("status"))
    def state(self, turn: Turn) -> str:
        is_withdrawn = turn.is_withdrawn and (turn.error or {}).get("code") != "withdrawn"  # or the note says so
        marks = [is_withdrawn and gettext("withdrawn"), turn.conversation.is_replay and gettext("replay")]
        return display.with_note(self.status_badge(turn), self.note(turn), *marks)

    @admin.display(description=_("cost"))
    def its_cost(self, turn: Turn) -> str:
        return display.NOTHING if turn.cost is None else display.dollars(turn.cost)

    def note(self, turn: Turn) -> str:
        if turn.status == Turn.Status.PENDING and not turn.started_at:
            return gettext("never claimed by a worker") if turn.active else gettext("queued")
        if turn.status == Turn.Status.WAITING and turn.wake_at and turn.outage_since:
            return gettext("for a provider")
        return display.cause(turn.error)

    def details(self, request: HttpRequest, row: Turn) -> dict[str, Any]:
        return {
            "subtitle": _heading(row),
            "bars": waterfall.bars_of(row),
            "totals": display.totals(row.totals()),
            "unclaimed": _why_unclaimed(row),
            "can_cancel": not row.has_ended and self.has_cancel_permission(request),
            "can_retry": retrying.is_retriable(row) and self.has_retry_permission(request),
            "can_replay": self.has_replay_permission(request) and Turn.objects.filter(pk=row.pk).replayable().exists(),
        }

    def has_cancel_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("agentkit.cancel_turn")

    def has_retry_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("agentkit.retry_turn")

    def has_replay_permission(self, request: HttpRequest) -> bool:
        return self.may_view(request, ReplayRun) and request.user.has_perm("agentkit.add_replayrun")

    @admin.action(description=_("Replay with…"), permissions=["replay"])
    def replay(self, request: HttpRequest, turns: Any) -> HttpResponse | None:
        return replaying.ask_or_start(self, request, turns)

    @admin.action(description=_("Cancel selected turns"), permissions=["cancel"])
    def cancel(self, request: HttpRequest, turns: Any) -> None:
        if count := self.apply_to_each(request, turns, control.cancel, "Cancelled."):
            self.message_user(request, ngettext("Cancelled %d turn.", "Cancelled %d turns.", count) % count)

    @admin.action(description=_("Retry selected turns"), permissions=["retry"])
    def retry(self, request: HttpRequest, turns: Any) -> HttpResponse | None:
        if "confirmed" not in request.POST and (calls := retrying.calls_left_as_they_are(turns)):
            context = self.page_context(request) | {
                "title": gettext("Before you retry"),
                "turns": turns,
                "calls": calls,
            }
            return TemplateResponse(request, "admin/agentkit/retry.html", context)
        if count := self.apply_to_each(request, turns, control.retry, "Retried."):
            self.message_user(request, ngettext("Retried %d turn.", "Retried %d turns.", count) % count)
        return None

    @admin.action(description=_("Retry selected turns on another model"), permissions=["retry"])
    def retry_on_model(self, request: HttpRequest, turns: Any) -> HttpResponse | None:
        form = moving.RetryForm(request.POST if "model" in request.POST else None)
        progress = self._retry_batch(request, turns, **form.cleaned_data) if form.is_valid() else None
        rest = progress.rest_of(turns) if progress else moving.retriable(turns)
        if not (left := rest.count()):
            self._report(request, progress or moving.Progress())
            return None
        context = self.page_context(request) | {
            "title": gettext("Retry on another model"),
            "form": form,
            "progress": progress,
            "left": left,
            "calls": not progress and left <= MOST_EXPLAINED and retrying.calls_left_as_they_are(rest),
            # As they were posted: "select all" stands for the list's filters, which are in the address.
            "selected": request.POST.getlist("_selected_action"),
            "select_across": request.POST.get("select_across", "0"),
        }
        return TemplateResponse(request, "admin/agentkit/retry_on_model.html", context)

    def _retry_batch(
        self, request: HttpRequest, turns: Any, model: str, progress: moving.Progress, **_others: Any
    ) -> moving.Progress:
        progress.retry_batch(turns, model, lambda turn: self.log_change(request, turn, f"Retried on {model}."))
        return progress

    def _report(self, request: HttpRequest, progress: moving.Progress) -> None:
        if count := progress.retried:
            self.message_user(request, ngettext("Retried %d turn.", "Retried %d turns.", count) % count)
        elif not progress.refusals:
            message = gettext("None of these turns has failed, gone stale or been cancelled, child turns aside.")
            self.message_user(request, message, messages.WARNING)
        for reason, count in progress.refusals.items():
            skipped = ngettext("%d turn was not retried.", "%d turns were not retried.", count) % count
            self.message_user(request, f"{skipped} {reason}", messages.WARNING)


def _heading(turn: Turn) -> str:
    if turn.is_side_turn:
        return gettext("A background call")
    if turn.engine_options.outcome_of:
        return gettext("The outcome of a background call")
    return display.excerpt(turn.input) or gettext("No words")


def _why_unclaimed(turn: Turn) -> str:
    if turn.started_at or turn.status not in (Turn.Status.PENDING, Turn.Status.STALE):
        return ""
    if turn.context_message_sequence is None:
        return gettext("This turn is queued behind an earlier one in its conversation.")
    if turn.conversation.tenant in TenantLimit.objects.reached():
        return gettext("This turn waits because its tenant is running as many turns as it may (MAX_RUNNING_TURNS).")
    if not (current_app.conf.broker_url or current_app.conf.broker_write_url):
        return gettext("No worker has ever claimed this turn. Celery has no broker: set CELERY_BROKER_URL.")
    return gettext(
        "No worker has ever claimed this turn. Most likely none is running, none reads the queue “%(queue)s”, or all "
        "are busy. Start one with: celery -A <project> worker -Q %(queue)s"
    ) % {"queue": settings.QUEUE or current_app.conf.task_default_queue}
