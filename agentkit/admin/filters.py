"""The lists' filters that health and usage link to, and that find an outage's turns."""

from datetime import timedelta
from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agentkit.conf import settings
from agentkit.definitions import registry
from agentkit.exceptions import OUTAGE_CODES
from agentkit.models import Conversation, Turn
from agentkit.models.fields import DatabaseNow
from agentkit.models.tenant_limit import TenantLimit
from agentkit.models.turn import RATINGS_BY_WORD
from agentkit.text import clean

LATEST = 100
ACCOUNT_CODES = ("authentication_failed", "quota_exceeded")


def has_tenants() -> bool:
    """By the settings or the latest conversations, since to be sure of a no would take reading them all."""
    latest = Conversation.objects.order_by("-created_at").values_list("tenant", flat=True)[:LATEST]
    return bool(settings.TENANT_RESOLVER or settings.TENANT_SETTINGS) or any(latest)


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


def tenant_filter(path: str) -> type[admin.SimpleListFilter]:
    class TenantFilter(admin.SimpleListFilter):
        """A box to type in, since there may be thousands. An empty value stands for no tenant."""

        title = _("tenant")
        parameter_name = "tenant"
        template = "admin/agentkit/tenant_filter.html"

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
            self.others = [(name, values) for name, values in request.GET.lists() if name not in ("tenant", "p")]
            return [("", gettext("No tenant"))] if self.value() is not None or has_tenants() else []

        def queryset(self, request: HttpRequest, queryset: Any) -> Any:
            return queryset if (value := self.value()) is None else queryset.filter(**{path: clean(value)})

    return TenantFilter


class UnderWayFilter(admin.SimpleListFilter):
    title = _("state")
    parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        at_limit = [("at_limit", _("At its tenant's limit"))]
        return [
            ("claimable", _("Waiting for a worker")),
            *(at_limit if self.value() == "at_limit" or TenantLimit.objects.exists() else []),
            ("claimed", _("With a worker")),
            ("silent", _("Its worker is silent")),
            ("outage", _("Waiting for a provider")),
            *([("without_settings", _("Its tenant's settings failed"))] if settings.TENANT_SETTINGS else []),
        ]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        match self.value():
            case "claimable":
                return queryset.claimable().exclude(conversation__tenant__in=TenantLimit.objects.reached())
            case "at_limit":
                return queryset.claimable().filter(conversation__tenant__in=TenantLimit.objects.reached())
            case "claimed":
                return queryset.claimed()
            case "silent":
                return queryset.claimed().silent_for(settings.STALE_AFTER)
            case "outage":
                return queryset.parked_by_outage()
            case "without_settings":
                return queryset.without_settings()
        return queryset


class ErrorFilter(admin.SimpleListFilter):
    """Its address takes any one code too."""

    title = _("error")
    parameter_name = "error_code"
    kinds = {"outage": OUTAGE_CODES, "account": ACCOUNT_CODES}

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        offered = {"outage": _("Provider down or busy"), "account": _("Key or credit")}
        value = self.value()
        return [*offered.items(), *([(value, value)] if value and value not in offered else [])]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        if not (value := self.value()):
            return queryset
        failed = queryset.filter(status=Turn.Status.FAILED)  # which an index serves
        return failed.filter(error__code__in=self.kinds.get(value, [clean(value)]))


class ProviderFilter(admin.SimpleListFilter):
    title = _("provider")
    parameter_name = "provider"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        # The built-in ones need no setting, so the latest failures show which are in use.
        failed = Turn.objects.filter(status=Turn.Status.FAILED).order_by("-created_at")
        aliases = {model.partition(":")[0] for model in failed.values_list("model", flat=True)[:LATEST]}
        return [(alias, alias) for alias in sorted(filter(None, {*aliases, self.value()}))]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return queryset.filter(model__startswith=f"{clean(value)}:") if (value := self.value()) else queryset


class EndedFilter(admin.SimpleListFilter):
    title = _("end")
    parameter_name = "ended"
    hours = {"hour": 1, "day": 24}

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("hour", _("In the last hour")), ("day", _("In the last 24 hours"))]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        hours = self.hours.get(self.value() or "")
        return queryset.filter(completed_at__gte=DatabaseNow() - timedelta(hours=hours)) if hours else queryset


class RatingFilter(admin.SimpleListFilter):
    title = _("rating")
    parameter_name = "rating"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("good", _("Good")), ("bad", _("Bad")), ("any", _("Either"))]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        wanted = RATINGS_BY_WORD.get(self.value() or "")
        return queryset.rated().filter(rating__in=wanted) if wanted else queryset


class ModelFilter(admin.SimpleListFilter):
    """It is shown only when a link has set it."""

    title = _("model")
    parameter_name = "on_model"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [] if (value := self.value()) is None else [(value, value or "-")]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return queryset if (value := self.value()) is None else queryset.filter(model=clean(value))


def only_filter(parameter: str, heading: Any, method: str, label: Any) -> type[admin.SimpleListFilter]:
    """A filter with one choice, which is a method of the queryset."""

    class OnlyFilter(admin.SimpleListFilter):
        title = heading
        parameter_name = parameter

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
            return [(method, label)]

        def queryset(self, request: HttpRequest, queryset: Any) -> Any:
            return getattr(queryset, method)() if self.value() == method else queryset

    return OnlyFilter
