"""The sums behind the usage page, by day, agent and model together, so that one reading serves three charts.

The rows that have a `tenant` count the same model calls again, for the fourth.
"""

from collections.abc import Iterator
from datetime import date, timedelta
from itertools import groupby
from typing import Any

from django.core.cache import cache
from django.db.models import Count, Q, Sum
from django.utils import timezone

from agentkit.models import ModelCall, Turn
from agentkit.models.model_call import UNPRICED, grouped_by

MEASURES = ("spent", "priced", "unpriced", "calls", "failed_calls", "answers", "waited", "turns", "failures")
# A child's failure is usually its parent's too, and a steering turn shares the fate of the one that absorbed it.
COUNTED_TURNS = Q(parent_turn=None, parent_tool_execution=None, absorbed_by=None, conversation__replay=None)
FAILED = (Turn.Status.FAILED, Turn.Status.STALE)

# A past day with this many model calls is slow to add up, so its sums are kept for a while.
BUSY = 500
KEPT_SECONDS = 24 * 3600


def of_last(count: int, today: date, tenant: str | None = None) -> list[dict[str, Any]]:
    zone = timezone.get_current_timezone_name()
    days = [today - timedelta(days=ago) for ago in reversed(range(count))]
    if tenant is not None:  # never kept, since it is what a bill is checked against
        return list(_read(days[0], today, tenant))
    keys = {day: f"agentkit:usage-sums-2:{zone}:{day}" for day in days}
    kept = cache.get_many(keys.values())
    fresh: dict[date, list[dict[str, Any]]] = {}
    for is_kept, group in groupby(days, lambda day: keys[day] in kept):
        stretch = list(group)
        for row in () if is_kept else _read(stretch[0], stretch[-1]):
            fresh.setdefault(row["day"], []).append(row)
    # Yesterday's turns may still be running.
    busy = [day for day in days[:-2] if _answers_in(fresh.get(day, [])) >= BUSY]
    cache.set_many({keys[day]: fresh[day] for day in busy}, KEPT_SECONDS)
    return [row for rows in (*kept.values(), *fresh.values()) for row in rows]


def _answers_in(rows: list[dict[str, Any]]) -> int:
    return sum(row["answers"] for row in rows if "model" in row)


def _read(first: date, last: date, tenant: str | None = None) -> Iterator[Any]:
    model_calls = ModelCall.objects.on_days(first, last).order_by()
    turns = Turn.objects.on_days(first, last).filter(COUNTED_TURNS).order_by()
    if tenant is not None:
        model_calls = model_calls.filter(tenant=tenant)
        turns = turns.filter(conversation__tenant=tenant)
    by_model = model_calls.values("agent_name", "provider", "model", day=grouped_by("day"))
    rows = list(by_model.annotate(**_sums_of_calls(), of_tenants=Count("pk", filter=~Q(tenant=""))))
    yield from rows
    if tenant is None and any(row["of_tenants"] for row in rows):
        yield from model_calls.exclude(tenant="").values("tenant", day=grouped_by("day")).annotate(**_sums_of_calls())
    yield from turns.values("agent_name", day=grouped_by("day")).annotate(
        turns=Count("pk"), failures=Count("pk", filter=Q(status__in=FAILED))
    )


def _sums_of_calls() -> dict[str, Any]:
    answered = Q(status=ModelCall.Status.COMPLETED)
    return {
        "spent": Sum("cost"),
        "priced": Count("cost"),
        "calls": Count("pk"),
        "failed_calls": Count("pk", filter=Q(status=ModelCall.Status.FAILED)),
        "unpriced": Count("pk", filter=UNPRICED),
        "answers": Count("pk", filter=answered),
        "waited": Sum("latency_ms", filter=answered),
    }
