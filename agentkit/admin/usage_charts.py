"""The usage page's tables. Each figure links to the rows that it was added up from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.template.defaultfilters import floatformat
from django.utils import timezone
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from agentkit.admin import display
from agentkit.admin.usage_sums import FAILED, MEASURES
from agentkit.ids import GROUP_PREFIX
from agentkit.models import AgentGroup

HEADINGS = {
    "spent": _("Cost"),
    "turns": _("Turns"),
    "failures": _("Failed turns"),
    "calls": _("Model calls"),
    "failed_calls": _("Failed calls"),
    "latency": _("Mean latency"),
}
OF_TURNS = ("spent", "turns", "failures", "latency")
OF_CALLS = ("spent", "calls", "failed_calls", "latency")  # a turn may use several models, or none
MOST_TENANTS = 20

Sums = Mapping[str, Any]
Line = tuple[Any, Sums, dict[str, Any] | None]  # a label, its sums, and the lists' filters for them, if any fit


@dataclass(frozen=True, kw_only=True)
class Charts:
    sums: Sequence[Sums]
    first_day: date
    # Empty for a list that this user may not view.
    calls_url: str
    turns_url: str
    filters: Mapping[str, str]  # those that the whole page is under

    @property
    def _each_once(self) -> list[Sums]:
        return [row for row in self.sums if "tenant" not in row]

    def by_day(self) -> dict[str, Any]:
        lines = [
            (day, sums, {"created_at__gte": _start_of(day), "created_at__lt": _start_of(day + timedelta(days=1))})
            for day, sums in reversed(_added_up(self._each_once, lambda row: row["day"]))
        ]
        return self._chart(gettext("By day"), OF_TURNS, lines)

    def by_tenant(self, page_url: str) -> dict[str, Any] | None:
        """The dearest few, each with a link to this page for it alone."""
        tenants = _added_up((row for row in self.sums if "tenant" in row), lambda row: row["tenant"])
        if not tenants:
            return None
        tenants.sort(key=lambda each: (each[1]["spent"], each[1]["calls"]), reverse=True)
        lines: list[Line] = [(name, sums, {"tenant": name}) for name, sums in tenants[:MOST_TENANTS]]
        if others := [sums for _name, sums in tenants[MOST_TENANTS:]]:
            label = ngettext("%d other tenant", "%d other tenants", len(others)) % len(others)
            lines.append((label, _total_of(others), None))
        negated = [{measure: -line[1][measure] for measure in MEASURES} for line in lines]
        rest = _total_of([*(row for row in self.sums if "model" in row), *negated])
        if rest["calls"] > 0:
            # Rounded, since SQLite adds up in floating point.
            lines.append((gettext("No tenant"), {**rest, "spent": round(rest["spent"], 10)}, {"tenant": ""}))
        chart = self._chart(gettext("By tenant"), OF_CALLS, lines)
        for row, (_label, _sums, filters) in zip(chart["rows"], lines, strict=False):
            row["url"] = filters and f"{page_url}&{urlencode(filters)}"
        return chart

    def by_agent(self) -> dict[str, Any]:
        agents = _added_up(self._each_once, lambda row: row["agent_name"])
        groups = AgentGroup.objects.in_bulk([name for name, _sums in agents if name.startswith(GROUP_PREFIX)])
        lines = [
            (_name_of(name, groups), sums, {"agent": name} if name else {"agent_name": ""}) for name, sums in agents
        ]
        return self._chart(gettext("By agent"), OF_TURNS, lines)

    def by_model(self) -> dict[str, Any]:
        models = _added_up((row for row in self.sums if "model" in row), lambda row: (row["provider"], row["model"]))
        lines = [
            (f"{provider}:{model}", sums, {"provider": provider, "model": model}) for (provider, model), sums in models
        ]
        return self._chart(gettext("By model"), OF_CALLS, lines)

    def _chart(self, title: str, measures: Sequence[str], lines: Sequence[Line]) -> dict[str, Any]:
        most = {measure: max((line[1][measure] for line in lines), default=0) or 1 for measure in measures}
        total: Line = (gettext("Total"), _total_of([line[1] for line in lines]), {})
        rows = [
            {
                "label": line[0],
                "is_total": line is total,
                "cells": [self._cell(line, each, most[each]) for each in measures],
            }
            for line in ([*lines, total] if lines else [])
        ]
        return {"title": title, "headings": [HEADINGS[measure] for measure in measures], "rows": rows}

    def _cell(self, line: Line, measure: str, most: Any) -> dict[str, str]:
        _label, sums, filters = line
        url, its_filters, rows = {
            "spent": (self.calls_url, {}, sums["calls"]),
            "calls": (self.calls_url, {}, sums["calls"]),
            "failed_calls": (self.calls_url, {"status__exact": "failed"}, sums["failed_calls"]),
            "latency": (self.calls_url, {}, sums["calls"]),
            "turns": (self.turns_url, {"kind": "top"}, sums["turns"]),
            "failures": (self.turns_url, {"kind": "top", "status__in": ",".join(FAILED)}, sums["failures"]),
        }[measure]
        query = urlencode(
            {"created_at__gte": _start_of(self.first_day), **self.filters, **(filters or {}), **its_filters}
        )
        return {
            "measure": measure,
            "text": _text_of(measure, sums),
            "url": f"{url}?{query}" if url and rows and filters is not None else "",
            "width": f"{100 * sums[measure] / most:.1f}",  # as text, so that no locale puts a comma in it
        }


def _added_up(rows: Iterable[Sums], key: Callable[[Sums], Any]) -> list[tuple[Any, Sums]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[key(row)].append(row)
    return [(value, _total_of(grouped[value])) for value in sorted(grouped)]


def _total_of(rows: Sequence[Sums]) -> Sums:
    total = {measure: sum(row.get(measure) or 0 for row in rows) for measure in MEASURES}
    return {**total, "latency": total["waited"] / (total["answers"] or 1)}


def _text_of(measure: str, sums: Sums) -> str:
    """A dash where there was nothing to measure, since a zero would say that it was free or instant."""
    if measure == "spent":
        if not (sums["spent"] or (sums["priced"] and sums["answers"])):
            return gettext("unknown") if sums["unpriced"] else display.NOTHING
        return display.dollars(sums["spent"]) + ("+?" if sums["unpriced"] else "")
    if measure == "latency":
        if not sums["answers"]:
            return gettext("no answer") if sums["calls"] else display.NOTHING
        return f"{floatformat(sums['latency'], '0g')} ms"
    if measure in ("turns", "failures") and not sums["turns"]:
        return display.NOTHING
    return floatformat(sums[measure], "0g")


def _name_of(agent_name: str, groups: Mapping[str, AgentGroup]) -> str:
    if group := groups.get(agent_name):
        return gettext("Group: %s") % display.excerpt(group.description or ", ".join(group.all_agent_names))
    if agent_name.startswith(GROUP_PREFIX):
        return gettext("A deleted group")
    return agent_name or gettext("No agent")


def _start_of(day: date) -> datetime:
    return datetime.combine(day, time.min, timezone.get_current_timezone() if settings.USE_TZ else None)
