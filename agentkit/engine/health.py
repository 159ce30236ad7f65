"""Whether agentkit is working, and if not, what to do about it. Nothing imports this until somebody asks."""

from collections.abc import Iterator
from typing import Any

from asgiref.sync import sync_to_async
from django.utils.translation import gettext

from agentkit import metrics
from agentkit.engine import health_figures, health_workers

LONGEST_PENDING = 300
PROBLEMS = (
    *("broker_unreachable", "no_workers", "pending_too_long", "silent_turns", "stale_turns"),
    *("tenant_settings_failing", "provider_failing", "unchecked_calls", "failed_deliveries"),
)


def health() -> dict[str, Any]:
    """`ok`, the `problems` that make it false, and the figures behind them, for all tenants and as JSON data."""
    metrics.offer_health()
    return _judged(health_figures.read())


async def ahealth() -> dict[str, Any]:
    """As `health`, but other ORM calls go on while it waits for the broker."""
    metrics.offer_health()
    figures = await sync_to_async(health_figures.read)()
    return await sync_to_async(_judged, thread_sensitive=False)(figures)


def _judged(figures: dict[str, Any]) -> dict[str, Any]:
    workers = health_workers.ask(is_one_at_work=figures["turns"]["running"] > figures["stale"]["silent"])
    found = [*_of_workers(workers), *_of_turns(figures), *_of_providers(figures), *_left_for_staff(figures)]
    problems = [{"code": code, "message": message} for code, message in found]
    return {"ok": not problems, "problems": problems, "workers": workers, **figures}


def _of_workers(workers: health_workers.Workers) -> Iterator[tuple[str, str]]:
    if workers["broker_reachable"] is False:
        message = gettext(
            "Celery's broker can't be reached, so no worker hears of new turns. Check that it is running, and check "
            "CELERY_BROKER_URL. The log has the error, if there was one."
        )
        yield "broker_unreachable", message
    if workers["alive"] is False:
        message = gettext("No worker reads the queue {queue!r}. Start one with: celery -A <project> worker -Q {queue}")
        yield "no_workers", message.format(queue=workers["queue"])


def _of_turns(figures: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if (seconds := figures["turns"]["oldest_pending_seconds"]) > LONGEST_PENDING:
        message = gettext(
            "A turn has waited {minutes} minutes for a worker. The workers are down or too few: start more, or give "
            "them more threads."
        )
        yield "pending_too_long", message.format(minutes=seconds // 60)
    if count := figures["stale"]["overdue"]:
        message = gettext(
            "Running turns have lost their worker, and no sweep has recovered them ({count}). Start a worker, or run: "
            "manage.py sweep_stale_turns"
        )
        yield "silent_turns", message.format(count=count)
    if count := figures["stale"]["ended"]:
        message = gettext(
            "Turns were given up as stale in the last hour ({count}). Find out what stops their workers, such as a "
            "tool that runs out of memory, and then retry them."
        )
        yield "stale_turns", message.format(count=count)
    if count := figures["turns"]["without_settings"]:
        message = gettext(
            "Turns failed in the last hour because TENANT_SETTINGS did ({count}). Each one's error names the cause. "
            "Mend it, and retry them."
        )
        yield "tenant_settings_failing", message.format(count=count)


def _of_providers(figures: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for provider in figures["providers"]:
        if provider["failing"]:
            message = gettext(
                "{failures} of {calls} model calls to {provider!r} failed in the last 5 minutes, most often with "
                "{code}. Check the provider's status and your account there, or retry the turns on another model."
            )
            yield "provider_failing", message.format(**provider, code=next(iter(provider["codes"])))


def _left_for_staff(figures: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if count := figures["unchecked_calls"]:
        message = gettext(
            "Tool calls were interrupted, and nobody has checked them ({count}). Find out whether each had its "
            "effect, and mark it as checked in the admin."
        )
        yield "unchecked_calls", message.format(count=count)
    for listener in figures["listeners"]:
        if listener["failed"]:
            message = gettext(
                "The listener {listener!r} has deliveries that failed at every attempt ({failed}). Fix the cause, and "
                "run them again from the admin."
            )
            yield "failed_deliveries", message.format(**listener)
