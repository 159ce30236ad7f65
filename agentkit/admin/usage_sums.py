"""The sums behind the usage page, by day, agent and model together, so that one reading serves every chart."""

from collections.abc import Iterator
from datetime import date, timedelta
from itertools import groupby
from typing import Any

from django.core.cache import cache
from django.db.models import Count, F, Q, Sum
from django.utils import timezone

from agentkit.models import ModelCall, Turn
from agentkit.models.model_call import UNPRICED, grouped_by

MEASURES = ("spent", "unpriced", "answers", "waited", "turns", "failures")

# A past day with this many calls is slow to add up, so its sums are kept for a while.
BUSY = 500
KEPT_SECONDS = 24 * 3600


def of_last(count: int, today: date) -> list[dict[str, Any]]:
    zone, days = timezone.get_current_timezone_name(), [today - timedelta(days=ago) for ago in reversed(range(count))]
    keys = {day: f"agentkit:usage:{zone}:{day}" for day in days}
    kept = cache.get_many(keys.values())
    fresh: dict[date, list[dict[str, Any]]] = {}
    for is_kept, group in groupby(days, lambda day: keys[day] in kept):
        stretch = list(group)
        for row in () if is_kept else _read(stretch[0], stretch[-1]):
            fresh.setdefault(row["day"], []).append(row)
    # Yesterday's turns may still be running.
    busy = [day for day in days[:-2] if sum(row.get("answers", 0) for row in fresh.get(day, ())) >= BUSY]
    cache.set_many({keys[day]: fresh[day] for day in busy}, KEPT_SECONDS)
    return [row for rows in (*kept.values(), *fresh.values()) for row in rows]


def _read(first: date, last: date) -> Iterator[Any]:
    answered, failed = Q(status=ModelCall.Status.COMPLETED), Q(status__in=[Turn.Status.FAILED, Turn.Status.STALE])
    calls = ModelCall.objects.on_days(first, last).order_by()
    yield from calls.values("agent_name", day=grouped_by("day"), full_model=grouped_by("model")).annotate(
        spent=Sum("cost"),
        unpriced=Count("pk", filter=UNPRICED),
        answers=Count("pk", filter=answered),
        waited=Sum("latency_ms", filter=answered),
    )
    turns = Turn.objects.on_days(first, last).order_by()
    yield from turns.values("agent_name", day=grouped_by("day"), full_model=F("model")).annotate(
        turns=Count("pk"), failures=Count("pk", filter=failed)
    )
