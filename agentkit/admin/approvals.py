"""The inbox: the tool calls that wait for this user's decision or answer, and how their recent ones turned out."""

from typing import Any

from django.contrib import admin, messages
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.utils.translation import gettext as _

from agentkit import identity
from agentkit.admin.base import PageAdmin
from agentkit.admin.cards import ApprovalCard, QuestionCard
from agentkit.engine.verbs.answers import answerable_by, may_answer, resolve
from agentkit.engine.verbs.approvals import LONGEST_REASON, approve, decidable_by, deny, may_decide
from agentkit.exceptions import Conflict, InvalidInput, NotAllowed, shorten
from agentkit.models import Decision, ToolExecution
from agentkit.models.pages import ApprovalsPage
from agentkit.text import as_text, clean

PER_PAGE = 50
RECENT = 10


@admin.register(ApprovalsPage)
class ApprovalsAdmin(PageAdmin):
    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # The inbox holds only what this user may decide, so it needs no permission of its own.
        return self.admin_site.has_permission(request)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if request.method == "POST":
            self._decide(request)
            return HttpResponseRedirect(request.get_full_path())
        approvals = _page_of(decidable_by(request.user, None), request.GET.get("approvals"))
        questions = _page_of(answerable_by(request.user, None), request.GET.get("questions"))
        context = {
            "approvals": list(map(ApprovalCard, approvals)),
            "questions": list(map(QuestionCard, questions)),
            "approvals_page": approvals,
            "questions_page": questions,
            "longest_reason": LONGEST_REASON,
            "recent": _recent_decisions(request.user),
        }
        return TemplateResponse(request, "admin/agentkit/approvals.html", self.page_context(request) | context)

    def _decide(self, request: HttpRequest) -> None:
        if (act := _ACTS.get(request.POST.get("decision", ""))) is None:
            raise Http404
        pk = clean(request.POST.get("execution", ""))
        try:
            execution = ToolExecution.objects.get(pk=pk)
            execution, record, done = act(execution, request)
        except ToolExecution.DoesNotExist:
            self.message_user(request, _was_deleted(pk, request.user), messages.ERROR)
        except Conflict as error:
            self.message_user(request, _who_came_first(execution, request.user) or str(error), messages.ERROR)
        except NotAllowed as error:
            self.message_user(request, str(error), messages.ERROR)
        except InvalidInput as error:
            # The message is shown above all the cards, so it names its own.
            is_asked = _is_asked(request.user, execution)
            card = f"{_about(execution, request.user) or execution.tool_name}: " if is_asked else ""
            self.message_user(request, f"{card}{error}", messages.ERROR)
        else:
            self.log_change(request, execution, record)
            self.message_user(
                request, " ".join(filter(None, [done % {"tool": execution.tool_name}, _about(execution, request.user)]))
            )


def _page_of(waiting: Any, number: str | None) -> Any:
    rows = waiting.select_related("turn__conversation__owner").order_by("created_at", "pk")
    return Paginator(rows, PER_PAGE).get_page(number)


# Each gives the execution as it is afterwards, a line for the admin's log, and one for the user.


def _approve(execution: ToolExecution, request: HttpRequest) -> tuple[ToolExecution, str, str]:
    changes = ApprovalCard(execution).read(request.POST)
    execution = approve(execution, by=request.user, reason=request.POST.get("reason", ""), arguments=changes)
    return execution, "Approved.", _("Approved %(tool)s.")


def _deny(execution: ToolExecution, request: HttpRequest) -> tuple[ToolExecution, str, str]:
    return deny(execution, by=request.user, reason=request.POST.get("reason", "")), "Denied.", _("Denied %(tool)s.")


def _answer(execution: ToolExecution, request: HttpRequest) -> tuple[ToolExecution, str, str]:
    result = QuestionCard(execution).read(request.POST)
    return resolve(execution, result, by=request.user), "Answered.", _("Answered %(tool)s.")


def _decline(execution: ToolExecution, request: HttpRequest) -> tuple[ToolExecution, str, str]:
    execution = resolve(execution, error="The person who was asked declined to answer.", by=request.user)
    return execution, "Declined to answer.", _("Declined to answer %(tool)s.")


_ACTS = {"approve": _approve, "deny": _deny, "answer": _answer, "decline": _decline}


def _about(execution: ToolExecution, user: Any) -> str:
    """What it was, and what the approver changed. Shortened, since a message may be kept in a cookie."""
    changes = [
        _("Changed %(name)s from %(old)s to %(new)s.")
        % {
            "name": name,
            "old": shorten(as_text(execution.arguments_before_edit.get(name))),
            "new": shorten(as_text(execution.validated_arguments.get(name))),
        }
        for name in execution.edited_arguments or ()
    ]
    sentence = execution.summary if may_decide(user, execution) else None
    if execution.wait_terms.prompt and may_answer(user, execution):
        sentence = execution.wait_terms.prompt
    return " ".join([*([f"“{shorten(sentence, 300)}”"] if sentence else []), *changes])


def _is_asked(user: Any, execution: ToolExecution) -> bool:
    return may_decide(user, execution) or may_answer(user, execution)


def _who_came_first(execution: ToolExecution, user: Any) -> str | None:
    if not _is_asked(user, execution) or execution.is_awaiting_approval or execution.is_waiting:  # then it has expired
        return None
    if decision := _last_decision_on(execution.pk):
        sentence = _("Nothing was changed. %(tool)s is not awaiting a decision: it was %(verdict)s by %(user)s.")
        return f"{sentence % _names_in(decision)} {_about(execution, user)}".strip()
    sentence = _("Nothing was changed. %(tool)s is not awaiting a decision: it is %(status)s.")
    return sentence % {"tool": execution.tool_name, "status": execution.get_status_display()}


def _was_deleted(execution_id: str, user: Any) -> str:
    message = _("That call no longer exists: its conversation was deleted.")
    decision = _last_decision_on(execution_id)
    if decision and decision.permission and identity.has_permission(user, decision.permission, decision.tenant):
        message += " " + _("Before that, %(tool)s was %(verdict)s by %(user)s.") % _names_in(decision)
    return message


def _last_decision_on(execution_id: str) -> Decision | None:
    return Decision.objects.filter(execution_id=execution_id).order_by("created_at").last()


def _names_in(decision: Decision) -> dict[str, Any]:
    return {"tool": decision.tool_name, "verdict": decision.get_verdict_display(), "user": decision.decided_by or "-"}


def _recent_decisions(user: Any) -> list[dict[str, Any]]:
    """Without those in a tenant where the user has since lost the permission."""
    decisions = list(Decision.objects.filter(decided_by=user).order_by("-created_at")[:RECENT])
    executions = ToolExecution.objects.select_related("turn__conversation").in_bulk(
        [each.execution_id for each in decisions]
    )
    return [
        {"decision": each, "execution": execution, "about": _about(execution, user), "outcome": _outcome_of(execution)}
        for each in decisions
        if (execution := executions.get(each.execution_id)) and _is_asked(user, execution)
    ]


def _outcome_of(execution: ToolExecution) -> str:
    """A private tool's result is only for those who may view tool executions."""
    if execution.is_open or execution.private:
        return ""
    return shorten(execution.error["message"] if execution.error else as_text(execution.result), 300)
