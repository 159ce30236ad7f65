from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agentkit.admin import display
from agentkit.admin.base import AttemptAdmin, preformatted, pretty
from agentkit.admin.filters import agent_filter, only_filter, tenant_filter
from agentkit.admin.search import Search
from agentkit.engine.prompt import assembly
from agentkit.models import ModelCall


@admin.register(ModelCall)
class ModelCallAdmin(AttemptAdmin):
    change_form_template = "admin/agentkit/model_call.html"
    list_display = ["who", "asked", "state", "its_cost", "created_at"]
    list_display_links = ["asked"]
    list_select_related = ["owner"]
    list_filter = [
        "status",
        tenant_filter("tenant"),
        agent_filter("agent_name"),
        only_filter("kind", _("kind"), "real_traffic", _("Without replays or intercepted calls")),
        "created_at",
    ]
    search_fields = ["id", "turn", "turn__conversation"]
    search = Search(user="owner", names=["model", "label", "tenant"])
    search_help_text = _("A username, a model without its provider, a label, a tenant or an id.")
    fields = [
        *("id", "turn", "owner", "tenant", "agent_name", "label", "provider", "model", "status_badge"),
        *("intercepted_by", "finish_reason", "its_usage", "cost", "latency_ms", "its_error", "its_error_detail"),
        "created_at",
    ]

    its_usage = preformatted("usage", _("usage"))

    @admin.display(description=_("owner"))
    def who(self, call: ModelCall) -> str:
        return display.who(call.owner, call.tenant)

    @admin.display(description=_("model"))
    def asked(self, call: ModelCall) -> str:
        counts = {"input": call.input_tokens, "output": call.output_tokens or 0}
        tokens = call.input_tokens is not None and gettext("%(input)d tokens in, %(output)d out") % counts
        latency = call.latency_ms is not None and f"{call.latency_ms} ms"
        return display.with_note(f"{call.provider}:{call.model}", call.agent_name, tokens, latency)

    @admin.display(description=_("status"))
    def state(self, call: ModelCall) -> str:
        intercepted = call.intercepted_by and gettext("intercepted by %(name)s") % {"name": call.intercepted_by}
        return display.with_note(self.status_badge(call), display.cause(call.error), intercepted)

    @admin.display(description=_("cost"))
    def its_cost(self, call: ModelCall) -> str:
        return display.NOTHING if call.cost is None else display.dollars(call.cost)

    def details(self, request: HttpRequest, row: ModelCall) -> dict[str, Any]:
        # Seeing what was spent is not leave to read what was said.
        may_read = any(request.user.has_perm(f"agentkit.view_{name}") for name in ("conversation", "message"))
        given = assembly.prompt_of(row) if may_read else None
        return {"prompt": given, "tools": given and given.tools and pretty(given.tools)}
