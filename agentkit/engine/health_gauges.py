"""The figures of health as OpenTelemetry gauges. None is labelled by tenant, since there may be thousands."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from django.db import Error
from opentelemetry.metrics import Meter, Observation

from agentkit.engine import health
from agentkit.sql import database

logger = logging.getLogger(__name__)

Report = dict[str, Any]
Reader = Callable[[Report], Iterable[Observation]]


def _figure(*path: str) -> Reader:
    def read(report: Report) -> Iterable[Observation]:
        value: Any = report
        for key in path:
            value = value[key]
        return [] if value is None else [Observation(int(value))]

    return read


def _each(rows: str, label: str, figure: str) -> Reader:
    return lambda report: [Observation(row[figure], {f"agentkit.{label}": row[label]}) for row in report[rows]]


def _problems(report: Report) -> Iterable[Observation]:
    codes = [problem["code"] for problem in report["problems"]]
    return [Observation(codes.count(code), {"agentkit.problem": code}) for code in health.PROBLEMS]


def _failures(report: Report) -> Iterable[Observation]:
    for provider in report["providers"]:
        for code, count in provider["codes"].items():
            yield Observation(count, {"agentkit.provider": provider["provider"], "error.type": code})


# Each one's name after "agentkit.", its unit, and where its values are.
GAUGES: dict[str, tuple[str, Reader]] = {
    "health.ok": ("", _figure("ok")),
    "health.problems": ("{problem}", _problems),
    "workers.alive": ("", _figure("workers", "alive")),
    "broker.reachable": ("", _figure("workers", "broker_reachable")),
    "turns.pending": ("{turn}", _figure("turns", "pending")),
    "turns.oldest_pending": ("s", _figure("turns", "oldest_pending_seconds")),
    "turns.pending_at_limit": ("{turn}", _figure("turns", "pending_at_limit")),
    "turns.running": ("{turn}", _figure("turns", "running")),
    "turns.parked_by_outage": ("{turn}", _figure("turns", "parked_by_outage")),
    "turns.without_settings": ("{turn}", _figure("turns", "without_settings")),
    "stale.silent": ("{turn}", _figure("stale", "silent")),
    "stale.overdue": ("{turn}", _figure("stale", "overdue")),
    "stale.ended": ("{turn}", _figure("stale", "ended")),
    "provider.calls": ("{call}", _each("providers", "provider", "calls")),
    "provider.failures": ("{call}", _failures),
    "tool_calls.unchecked": ("{call}", _figure("unchecked_calls")),
    "deliveries.retrying": ("{delivery}", _each("listeners", "listener", "retrying")),
    "deliveries.failed": ("{delivery}", _each("listeners", "listener", "failed")),
}


def register(meter: Meter) -> None:
    collection = _Collection()
    for name, (unit, _) in GAUGES.items():
        meter.create_observable_gauge(f"agentkit.{name}", [partial(collection.observe, name)], unit)


class _Collection:
    """Shares one report among the gauges. The SDK asks each in turn, so one that asks again begins a new collection."""

    def __init__(self) -> None:
        self._served = set(GAUGES)
        self._report: Report | None = None

    def observe(self, name: str, _options: object) -> Iterable[Observation]:
        if name in self._served:
            self._served = set()
            self._report = _fresh_report()
        self._served.add(name)
        return GAUGES[name][1](self._report) if self._report else []


def _fresh_report() -> Report | None:
    connection = database.connection()
    was_open = connection.connection is not None  # as in a view that Prometheus scrapes
    try:
        return health.health()
    except Exception as error:
        logger.warning("Health could not be read for the metrics: %r", error)
        return None
    finally:
        if not was_open:
            with suppress(Error):
                connection.close()
