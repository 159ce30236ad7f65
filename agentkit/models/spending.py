from django.db import models

from agentkit.models.base import ChangingRow, RowQuerySet
from agentkit.models.fields import DollarField, IdField


class SpendingCounter(ChangingRow):
    """What one owner or tenant has spent in one period. It has no foreign key, so no deletion resets it."""

    id = IdField("spend")
    per = models.CharField(max_length=8)
    key = models.CharField(max_length=64)  # a digest, so that it names nobody
    period = models.CharField(max_length=8)
    starts_on = models.DateField()
    spent = DollarField(default=0)
    reserved = DollarField(default=0)

    objects = RowQuerySet["SpendingCounter"].as_manager()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["per", "key", "period", "starts_on"], name="agentkit_spending_once")
        ]
