from datetime import timedelta
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from agentkit.models.base import ChangingRow, RowQuerySet
from agentkit.models.fields import DatabaseNow, IdField, JSONTextField


class DeliveryQuerySet(RowQuerySet["Delivery"]):
    def unfinished(self) -> Self:
        return self.filter(status__in=[Delivery.Status.PENDING, Delivery.Status.RUNNING])

    def retrying(self) -> Self:
        """Those that have had an attempt fail, and are backing off or at their next."""
        backing_off = Q(status=Delivery.Status.PENDING, attempts__gt=0)
        return self.filter(backing_off | Q(status=Delivery.Status.RUNNING, attempts__gt=1))

    def due(self) -> Self:
        """Those that a worker may take: new, at the end of a back-off, or left by a worker that has gone silent."""
        return self.unfinished().filter(Q(run_after=None) | Q(run_after__lte=DatabaseNow()))

    def needing_a_hint(self, older_than: float | None = None) -> Self:
        is_late = Q(resend_at__lte=DatabaseNow())
        if older_than is not None:
            is_late |= Q(created_at__lte=DatabaseNow() - timedelta(seconds=older_than))
        return self.due().filter(is_late)


class Delivery(ChangingRow):
    """One sending of a signal that one listener has yet to handle. The row is deleted once it has."""

    class Status(models.TextChoices):
        PENDING = "pending", _("pending")
        RUNNING = "running", _("running")
        FAILED = "failed", _("failed")

    id = IdField("dlv")
    listener = models.CharField(_("listener"), max_length=200)
    signal = models.CharField(_("signal"), max_length=64)
    turn = models.ForeignKey("Turn", models.CASCADE, "deliveries", verbose_name=_("turn"))
    execution = models.ForeignKey(
        "ToolExecution", models.CASCADE, "deliveries", verbose_name=_("tool execution"), null=True, blank=True
    )
    # The status and the error that the row had when the signal was sent. They may have changed since.
    reported = JSONTextField()

    status = models.CharField(_("status"), max_length=16, choices=Status, default=Status.PENDING)
    attempts = models.PositiveIntegerField(_("attempts"), default=0)
    error_detail = models.TextField(blank=True)
    run_after = models.DateTimeField(_("next attempt"), null=True, blank=True)
    resend_at = models.DateTimeField(null=True, blank=True)  # when the sweep takes its hint for lost

    objects = DeliveryQuerySet.as_manager()

    class Meta:
        verbose_name = _("delivery")
        verbose_name_plural = _("deliveries")
        base_manager_name = "objects"
        default_permissions = ("view",)
        permissions = [("redeliver", "Can run a delivery again")]
        indexes = [models.Index(fields=["status", "resend_at"], name="agentkit_delivery_status")]
