from typing import Any

from django.contrib import admin, messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.utils.translation import gettext as _

from agentkit.admin.base import PageAdmin, pretty
from agentkit.engine.verbs.approvals import approve, decidable_by, deny
from agentkit.exceptions import Conflict, InvalidInput, NotAllowed
from agentkit.models import ToolExecution
from agentkit.models.pages import ApprovalsPage
from agentkit.text import clean

SHOWN = 100


@admin.register(ApprovalsPage)
class ApprovalsAdmin(PageAdmin):
    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # The inbox holds only what this user may decide, so it needs no permission of its own.
        return self.admin_site.has_permission(request)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if request.method == "POST":
            self._decide(request)
            return HttpResponseRedirect(request.path)
        waiting = decidable_by(request.user, None).select_related("turn__conversation__owner").order_by("created_at")
        context = {
            "waiting": [(each, pretty(each.arguments_to_approve), pretty(each.arguments)) for each in waiting[:SHOWN]],
            "more": waiting[SHOWN:].count(),
        }
        return TemplateResponse(request, "admin/agentkit/approvals.html", self.page_context(request) | context)

    def _decide(self, request: HttpRequest) -> None:
        execution = ToolExecution.objects.filter(pk=clean(request.POST.get("execution", ""))).first()
        verb = {"approve": approve, "deny": deny}.get(request.POST.get("decision", ""))
        if execution is None or verb is None:
            raise Http404
        try:
            verb(execution, by=request.user, reason=request.POST.get("reason", ""))
        except (Conflict, InvalidInput, NotAllowed) as error:
            self.message_user(request, str(error), messages.ERROR)
            return
        self.log_change(request, execution, "Approved." if verb is approve else "Denied.")
        done = _("Approved %(tool)s.") if verb is approve else _("Denied %(tool)s.")
        self.message_user(request, done % {"tool": execution.tool_name})
