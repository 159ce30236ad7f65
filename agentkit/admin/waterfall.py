"""A turn's timeline, as bars on one scale."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import pairwise

from django.utils import timezone
from django.utils.translation import gettext as _

from agentkit.admin import display
from agentkit.models import Turn


@dataclass
class Bar:
    kind: str  # the admin's name for its model, or "wait" or "recovery"
    label: str
    start: datetime
    end: datetime
    pk: str = ""
    status: str = ""
    tokens: int | None = None
    cost: Decimal | None = None
    # Percentages, as text so that no locale puts a comma in them.
    x: str = "0"
    width: str = "0"

    @property
    def seconds(self) -> float:
        return max((self.end - self.start).total_seconds(), 0)

    @property
    def dollars(self) -> str:
        return "" if self.cost is None else display.dollars(self.cost)

    @property
    def permission(self) -> str:
        """What its own page needs."""
        return f"agentkit.view_{self.kind}"


def bars_of(turn: Turn) -> list[Bar]:
    now = turn.completed_at or timezone.now()
    bars = sorted([*_work(turn, now), *_waits(turn, now)], key=lambda bar: bar.start)
    if bars:
        origin = bars[0].start
        span = max((max(bar.end for bar in bars) - origin).total_seconds(), 1e-6)
        for bar in bars:
            bar.x = f"{min((bar.start - origin).total_seconds() / span * 100, 99.4):.2f}"
            bar.width = f"{max(bar.seconds / span * 100, 0.6):.2f}"
    return bars


def _work(turn: Turn, now: datetime) -> Iterator[Bar]:
    for model_call in turn.model_calls.all():
        tokens = None if model_call.input_tokens is None else model_call.input_tokens + (model_call.output_tokens or 0)
        label = model_call.intercepted_by or f"{model_call.provider}:{model_call.model}"
        end = model_call.completed_at or now
        yield Bar(
            "modelcall", label, model_call.created_at, end, model_call.pk, model_call.status, tokens, model_call.cost
        )
    for execution in turn.tool_executions.defer("result"):
        start = execution.started_at or execution.completed_at or execution.created_at
        end = execution.completed_at or now
        if execution.background:  # it may go on for days, which would squeeze the turn itself out of sight
            start = end = execution.created_at
        yield Bar("toolexecution", execution.tool_name, start, end, execution.pk, execution.status)
    for child in turn.children.all():
        tokens = child.usage["input_tokens"] + child.usage["output_tokens"]
        end = child.completed_at or now
        yield Bar("turn", child.agent_name, child.created_at, end, child.pk, child.status, tokens, child.cost)


def _waits(turn: Turn, now: datetime) -> Iterator[Bar]:
    labels = {
        "queued": _("behind another turn"),
        "approval": _("waiting for approval"),
        "children": _("waiting for child turns"),
        "wait": _("waiting for an answer or a timer"),
        "retry": _("waiting to ask again"),
        "outage": _("waiting for a provider to come back"),
        "recovered": _("recovered from a lost worker"),
        "unknown_agent": _("waiting for a deploy"),
        "unknown_tool": _("waiting for a deploy"),
    }
    changes = [(datetime.fromisoformat(e["at"]), e["status"], e["reason"]) for e in turn.timeline if "status" in e]
    if not changes or changes[0][0] > turn.created_at:
        changes.insert(0, (turn.created_at, "pending", "queued"))
    for (start, status, reason), (end, *_rest) in pairwise([*changes, (now, "", "")]):
        if status in ("pending", "waiting"):
            kind = "recovery" if reason == "recovered" else "wait"
            yield Bar(kind, labels.get(reason, _("waiting for a worker")), start, end)
