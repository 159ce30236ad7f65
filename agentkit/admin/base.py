import json
import re
from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest
from django.urls import reverse
from django.utils.functional import cached_property
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from agentkit.definitions import registry
from agentkit.text import clean


class CappedPaginator(Paginator):  # type: ignore[type-arg]
    """Counts no further than anyone pages, so that a list of millions opens as fast as one of thousands."""

    @cached_property
    def count(self) -> int:
        rows: Any = self.object_list
        return int(rows.order_by().values("pk")[:5000].count())


class RowAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Any:
        # The admin reads "_40" in an address as an escaped "@", but here it is how some ids begin.
        object_id = re.sub(r'["#$%&@]', lambda match: f"_{ord(match[0]):X}", object_id)
        return super().get_object(request, object_id, from_field)


class ReadOnlyAdmin(RowAdmin):
    ordering = ["-created_at"]
    sortable_by = ["created_at"]
    paginator = CappedPaginator
    list_per_page = 50
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    search_fields = ["id"]
    search_help_text = _("An id, in full.")

    class Media:
        css = {"all": ["agentkit/admin.css"]}

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # Django also asks when a user is being deleted, and a no would make that impossible.
        match = request.resolver_match
        is_here = match is None or (match.url_name or "").startswith("agentkit_")
        return not is_here and request.user.has_perm("agentkit.delete_conversation")

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        if term := clean(search_term).strip(" \t\"'").lower():
            queryset = queryset.filter(Q(*((field, term) for field in self.search_fields), _connector=Q.OR))
        return queryset, False

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        context |= self.details(request, kwargs["obj"])
        return super().render_change_form(request, context, *args, **kwargs)

    def details(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        return {}

    def link(self, model_name: str, pk: str | None) -> str:
        if pk is None:
            return "-"
        url = reverse(f"admin:agentkit_{model_name}_change", args=[pk], current_app=self.admin_site.name)
        return format_html('<a href="{}">{}</a>', url, pk)

    @admin.display(description=_("turn"))
    def its_turn(self, row: Any) -> str:
        return self.link("turn", row.turn_id)

    @admin.display(description=_("conversation"))
    def its_conversation(self, row: Any) -> str:
        return self.link("conversation", row.conversation_id)

    @admin.display(description=_("status"))
    def status_badge(self, row: Any) -> str:
        return format_html('<span class="ak-status ak-{}">{}</span>', row.status, row.get_status_display())


class PageAdmin(ReadOnlyAdmin):
    """One page of its own, with no rows to open."""

    def get_urls(self) -> list[Any]:
        return [url for url in super().get_urls() if (url.name or "").endswith("_changelist")]

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def page_context(self, request: HttpRequest) -> dict[str, Any]:
        title = str(self.opts.verbose_name_plural).capitalize()
        request.current_app = self.admin_site.name
        return {**self.admin_site.each_context(request), "opts": self.opts, "title": title, "media": self.media}


def agent_filter(path: str) -> type[admin.SimpleListFilter]:
    class AgentFilter(admin.SimpleListFilter):
        title = _("agent")
        parameter_name = "agent"

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
            # From the registry, since finding them in the table would read all of it.
            return [(name, name) for name in sorted({*registry.agents, *filter(None, [self.value()])})]

        def queryset(self, request: HttpRequest, queryset: Any) -> Any:
            return queryset.filter(**{path: clean(value)}) if (value := self.value()) else queryset

    return AgentFilter


def pretty(data: object) -> str:
    return data if isinstance(data, str) else json.dumps(data, indent=2, ensure_ascii=False)


def preformatted(field: str, title: Any) -> Any:
    @admin.display(description=title)
    def show(self: object, row: Any) -> str:
        value = getattr(row, field)
        return "-" if value in (None, "") else format_html('<pre class="ak-pre">{}</pre>', pretty(value))

    return show


class AttemptAdmin(ReadOnlyAdmin):
    """For rows of work that may have failed."""

    its_error = preformatted("error", _("error"))
    its_error_detail = preformatted("error_detail", _("error detail"))
