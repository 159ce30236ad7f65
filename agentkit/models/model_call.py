from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, Self, TypedDict

from django.conf import settings
from django.db import models
from django.db.models import Count, F, Q, Sum, Value
from django.db.models.functions import Concat
from django.utils.translation import gettext_lazy as _

from agentkit.exceptions import InvalidInput, shorten, suggest
from agentkit.models.base import ChangingRow, RowQuerySet
from agentkit.models.fields import DollarField, ExactCharField, IdField, LocalDay

TOKEN_KINDS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_tokens", "reasoning_tokens")
# An attempt that failed before any token was counted is not a gap in the total.
UNPRICED = (Q(status="completed") | Q(input_tokens__isnull=False)) & Q(cost=None)

GROUPINGS = {
    "day": LocalDay("created_at"),
    "tenant": F("tenant"),
    "agent": F("agent_name"),
    "model": Concat("provider", Value(":"), "model"),
    "label": F("label"),
}


def grouped_by(grouping: str) -> Any:
    if grouping not in GROUPINGS:
        raise InvalidInput(
            f"There is no grouping {shorten(grouping)!r}. {suggest(grouping, GROUPINGS)}", field="group_by"
        )
    return GROUPINGS[grouping]


class Totals(TypedDict):
    calls: int
    usage: dict[str, int]
    cost: Decimal | None  # None if any model call's is unknown
    known_cost: Decimal


def _sums() -> dict[str, Any]:
    return {
        "calls": Count("pk", filter=Q(intercepted_by=None)),
        "unpriced": Count("pk", filter=UNPRICED),
        "known_cost": Sum("cost"),
        **{f"all_{kind}": Sum(kind) for kind in TOKEN_KINDS},
    }


def _totals(row: Mapping[str, Any]) -> Totals:
    known = round(row["known_cost"] or Decimal(0), 10)
    usage = {kind: row[f"all_{kind}"] or 0 for kind in TOKEN_KINDS}
    return {"calls": row["calls"], "usage": usage, "cost": None if row["unpriced"] else known, "known_cost": known}


class ModelCallQuerySet(RowQuerySet["ModelCall"]):
    def real_traffic(self) -> Self:
        """Those that were sent to a provider, and not for a replay."""
        return self.filter(intercepted_by=None, turn__conversation__replay=None)

    def totals(self) -> Totals:
        return _totals(self.aggregate(**_sums()))

    def totals_by(self, grouping: str) -> dict[Any, Totals]:
        # Any other word has meant "day" since the first release.
        sums = self.totals_by_each([grouping if grouping in GROUPINGS else "day"])
        return {key: totals for (key,), totals in sums.items()}

    def totals_by_each(self, groupings: Sequence[str]) -> dict[tuple[Any, ...], Totals]:
        keys = {f"by_{grouping}": grouped_by(grouping) for grouping in groupings}
        rows: Any = self.values(**keys).annotate(**_sums()).order_by(*keys)
        return {tuple(row[key] for key in keys): _totals(row) for row in rows}


class ModelCall(ChangingRow):
    """One attempt. It outlives its turn and its owner, so that deleting them doesn't rewrite the books."""

    class Status(models.TextChoices):
        RUNNING = "running", _("running")
        COMPLETED = "completed", _("completed")
        FAILED = "failed", _("failed")
        CANCELLED = "cancelled", _("cancelled")
        INTERRUPTED = "interrupted", _("interrupted")

    id = IdField("call")
    turn = models.ForeignKey(
        "Turn", models.SET_NULL, "model_calls", verbose_name=_("turn"), null=True, blank=True, db_index=False
    )
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        "agentkit_model_calls",
        verbose_name=_("owner"),
        null=True,
        blank=True,
        db_index=False,
    )
    tenant = ExactCharField(_("tenant"), max_length=200, blank=True)
    agent_name = models.CharField(_("agent name"), max_length=64, blank=True)
    label = ExactCharField(_("label"), max_length=200, blank=True)
    provider = models.CharField(_("provider"), max_length=200)
    model = models.CharField(_("model"), max_length=200)
    status = models.CharField(_("status"), max_length=16, choices=Status, default=Status.RUNNING)
    # The name of a middleware that answered or raised in the provider's place, so that nothing was sent.
    intercepted_by = models.CharField(_("intercepted by"), max_length=200, null=True, blank=True)  # noqa: DJ001

    # Together with the messages, these give the prompt again.
    snapshot = models.ForeignKey(
        "Snapshot", models.DO_NOTHING, "+", null=True, blank=True, db_index=False, db_constraint=False
    )
    last_message_sequence = models.PositiveIntegerField(default=0)
    summary = models.JSONField(null=True, blank=True)  # set if it was asked for one

    input_tokens = models.PositiveIntegerField(_("input tokens"), null=True, blank=True)
    output_tokens = models.PositiveIntegerField(_("output tokens"), null=True, blank=True)
    cached_input_tokens = models.PositiveIntegerField(null=True, blank=True)
    cache_write_tokens = models.PositiveIntegerField(null=True, blank=True)
    reasoning_tokens = models.PositiveIntegerField(null=True, blank=True)
    cost = DollarField(verbose_name=_("cost"), null=True, blank=True)
    reservation = models.JSONField(null=True, blank=True)
    latency_ms = models.PositiveIntegerField(_("latency in ms"), null=True, blank=True)
    finish_reason = models.CharField(_("finish reason"), max_length=20, blank=True)
    error = models.JSONField(null=True, blank=True)
    error_detail = models.TextField(blank=True)
    # The reply so far, for watchers. Emptied when the attempt ends.
    draft = models.JSONField(null=True, blank=True)
    completed_at = models.DateTimeField(null=True, blank=True)

    objects = ModelCallQuerySet.as_manager()

    class Meta:
        verbose_name = _("model call")
        verbose_name_plural = _("model calls")
        base_manager_name = "objects"
        ordering = ["created_at"]
        indexes = [
            models.Index(fields=["turn", "created_at"], name="agentkit_call_turn"),
            models.Index(fields=["owner", "created_at"], name="agentkit_call_owner"),
            models.Index(fields=["created_at"], name="agentkit_call_created"),
        ]

    @property
    def usage(self) -> dict[str, int | None]:
        return {kind: getattr(self, kind) for kind in TOKEN_KINDS}
