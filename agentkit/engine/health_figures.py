"""The figures of health that come from rows. Each query starts from an index that passes over finished work."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db.models import Count, Max, Min, Q
from django.db.models.fields.json import KT
from django.db.models.functions import Coalesce
from django.utils import timezone

from agentkit.conf import settings
from agentkit.models import Delivery, ModelCall, ToolExecution, Turn
from agentkit.models.fields import DatabaseNow
from agentkit.models.tenant_limit import TenantLimit

STALE_PERIOD = timedelta(hours=1)
PROVIDER_PERIOD = timedelta(minutes=5)
# The index is on when a model call began, and one that times out ends long after that.
LONGEST_CALL = timedelta(minutes=15)
FEWEST_FAILURES = 3
TENANTS_NAMED = 5


def read() -> dict[str, Any]:
    claimed = _claimed()
    ended = Turn.objects.filter(status=Turn.Status.STALE, completed_at__gte=DatabaseNow() - STALE_PERIOD)
    return {
        "turns": {
            **_pending(),
            "running": claimed["running"],
            "parked_by_outage": Turn.objects.parked_by_outage().count(),
            "without_settings": Turn.objects.without_settings().count() if settings.TENANT_SETTINGS else 0,
        },
        "stale": {"silent": claimed["silent"], "overdue": claimed["overdue"], "ended": ended.count()},
        "providers": _providers(),
        "unchecked_calls": ToolExecution.objects.unchecked().count(),
        "listeners": _listeners(),
    }


def _pending() -> dict[str, Any]:
    at_limit = Q(conversation__tenant__in=reached) if (reached := TenantLimit.objects.reached()) else Q(pk__in=[])
    found = Turn.objects.claimable().aggregate(
        every=Count("pk"),
        pending=Count("pk", filter=~at_limit),
        # Whatever makes a turn claimable again also sets its heartbeat.
        since=Min(Coalesce("heartbeat_at", "created_at"), filter=~at_limit),
        now=Max(DatabaseNow()),
    )
    waited = (found["now"] - found["since"]).total_seconds() if found["since"] else 0
    return {
        "pending": found["pending"],
        "oldest_pending_seconds": max(round(waited), 0),
        "pending_at_limit": found["every"] - found["pending"],
    }


def _claimed() -> dict[str, int]:
    def silent_for(seconds: float) -> Count:
        return Count("pk", filter=Q(heartbeat_at__lte=DatabaseNow() - timedelta(seconds=seconds)))

    return Turn.objects.claimed().aggregate(
        running=Count("pk"),
        silent=silent_for(settings.STALE_AFTER),
        overdue=silent_for(settings.STALE_AFTER + 2 * settings.SWEEP_INTERVAL),  # one sweep may find it locked
    )


@dataclass
class _Tally:
    """One provider's model calls and failures by tenant, and its failures by code."""

    calls: Counter[str] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)
    codes: Counter[str] = field(default_factory=Counter)

    def figures(self) -> dict[str, Any]:
        # Each tenant has one vote, however busy, since its failures may come from its own key.
        suffering = sum(2 * self.failures[tenant] > calls for tenant, calls in self.calls.items())
        return {
            "calls": self.calls.total(),
            "failures": self.failures.total(),
            "failing": self.failures.total() >= FEWEST_FAILURES and 2 * suffering > len(self.calls),
            "codes": dict(_most_first(self.codes)),
            "tenants": [
                {"tenant": tenant, "calls": self.calls[tenant], "failures": failures}
                for tenant, failures in _most_first(self.failures)
                if tenant
            ][:TENANTS_NAMED],
        }


def _most_first(counts: Counter[str]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def _providers() -> list[dict[str, Any]]:
    since = timezone.now() - PROVIDER_PERIOD  # the ledger keeps the workers' time, not the database's
    ended = ModelCall.objects.real_traffic().filter(  # a trial of a mistyped model is no outage
        created_at__gte=since - LONGEST_CALL,
        completed_at__gte=since,
        status__in=[ModelCall.Status.COMPLETED, ModelCall.Status.FAILED],
    )
    rows = ended.order_by().values("provider", "tenant", "status", code=KT("error__code")).annotate(count=Count("pk"))
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    for row in rows:
        tally = tallies[row["provider"]]
        tally.calls[row["tenant"]] += row["count"]
        if row["status"] == ModelCall.Status.FAILED:
            tally.failures[row["tenant"]] += row["count"]
            tally.codes[row["code"] or "provider_error"] += row["count"]
    return [{"provider": provider, **tallies[provider].figures()} for provider in sorted(tallies)]


def _listeners() -> list[dict[str, Any]]:
    has_failed = Q(status=Delivery.Status.FAILED)
    troubled = Delivery.objects.retrying() | Delivery.objects.filter(has_failed)
    counts = {"retrying": Count("pk", filter=~has_failed), "failed": Count("pk", filter=has_failed)}
    return [dict(row) for row in troubled.values("listener").annotate(**counts).order_by("listener")]
