import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.views.main import ChangeList
from django.core.exceptions import ObjectDoesNotExist
from django.core.paginator import Paginator
from django.http import HttpRequest
from django.urls import reverse
from django.utils.functional import cached_property
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from agentkit.admin import display
from agentkit.admin.search import Found, Search
from agentkit.exceptions import Conflict, InvalidInput, NotAllowed


class CappedPaginator(Paginator):  # type: ignore[type-arg]
    """Counts no further than anyone pages, so that a list of millions opens as fast as one of thousands."""

    @cached_property
    def count(self) -> int:
        rows: Any = self.object_list
        return int(rows.order_by().values("pk")[:5000].count())


class RowList(ChangeList):
    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        self.found = getattr(request, "agentkit_found", Found())
        model_admin: Any = self.model_admin
        model_admin.prepare_page(list(self.result_list), self.found)


class RowAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    change_list_template = "admin/agentkit/rows.html"
    search_fields = ["id"]  # where a search for an id looks
    search = Search()  # where any other search looks

    class Media:
        css = {"all": ["agentkit/admin.css"]}

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return RowList

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        queryset, found = self.search.apply(queryset, search_term, self.get_search_fields(request))
        request.agentkit_found = found  # type: ignore[attr-defined]
        return queryset, False

    def prepare_page(self, rows: list[Any], found: Found) -> None:
        """Give one page's rows whatever their columns need, in a fixed number of queries."""

    def may_view(self, request: HttpRequest, model: Any) -> bool:
        site = self.admin_site
        return site.is_registered(model) and site.get_model_admin(model).has_view_or_change_permission(request)

    def without_dead_links(self, request: HttpRequest, names: Any) -> list[Any]:
        """Django links a read-only key to its row, even for someone who would be refused there."""
        keys = {field.name: field for field in self.opts.concrete_fields if field.is_relation}
        return [
            _as_text(keys[name]) if name in keys and not self.may_view(request, keys[name].related_model) else name
            for name in names
        ]

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Any:
        # The admin reads "_40" in an address as an escaped "@", but here it is how some ids begin.
        object_id = re.sub(r'["#$%&@]', lambda match: f"_{ord(match[0]):X}", object_id)
        return super().get_object(request, object_id, from_field)


@cache
def _as_text(field: Any) -> Any:
    @admin.display(description=field.verbose_name)
    def show(row: Any) -> str:
        return str(getattr(row, field.name) or "-")

    show.__name__ = field.name
    return show


class ReadOnlyAdmin(RowAdmin):
    ordering = ["-created_at"]
    sortable_by = ["created_at"]
    paginator = CappedPaginator
    list_per_page = 50
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    search_help_text = _("An id, in full.")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # Django also asks when a user is being deleted, and a no would make that impossible.
        match = request.resolver_match
        is_here = match is None or (match.url_name or "").startswith("agentkit_")
        return not is_here and request.user.has_perm("agentkit.delete_conversation")

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.without_dead_links(request, super().get_fields(request, obj))

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        context |= self.details(request, kwargs["obj"])
        return super().render_change_form(request, context, *args, **kwargs)

    def details(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        return {}

    def page_context(self, request: HttpRequest) -> dict[str, Any]:
        title = str(self.opts.verbose_name_plural).capitalize()
        request.current_app = self.admin_site.name
        return {**self.admin_site.each_context(request), "opts": self.opts, "title": title, "media": self.media}

    @admin.display(description=_("status"))
    def status_badge(self, row: Any) -> str:
        return display.badge(row.status, row.get_status_display())


class PageAdmin(ReadOnlyAdmin):
    """One page of its own, with no rows to open."""

    def get_urls(self) -> list[Any]:
        return [url for url in super().get_urls() if (url.name or "").endswith("_changelist")]

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def list_url(self, request: HttpRequest, model: Any) -> str:
        """Empty for a list that this user may not view."""
        name = f"admin:agentkit_{model._meta.model_name}_changelist"
        return reverse(name, current_app=self.admin_site.name) if self.may_view(request, model) else ""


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

    def apply_to_each(self, request: HttpRequest, rows: Any, verb: Callable[[Any], object], record: str) -> int:
        """For an action. Returns how many rows the verb accepted."""
        count = 0
        for row in rows:
            try:
                verb(row)
            except (Conflict, InvalidInput, NotAllowed, ObjectDoesNotExist) as error:
                self.message_user(request, f"{row.pk}: {error}", messages.WARNING)
            else:
                self.log_change(request, row, record)
                count += 1
        return count
