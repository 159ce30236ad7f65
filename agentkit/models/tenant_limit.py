from datetime import timedelta

from django.db import models
from django.db.models import Count
from django.utils import timezone

from agentkit.conf import settings
from agentkit.models.base import ChangingRow, RowQuerySet
from agentkit.models.fields import ExactCharField, IdField
from agentkit.models.turn import Turn

# A busy tenant drops below its limit for a moment whenever one of its turns ends.
LATELY = timedelta(seconds=30)


def may_be_limited() -> bool:
    return bool(settings.MAX_RUNNING_TURNS or settings.TENANT_SETTINGS)


class TenantLimitQuerySet(RowQuerySet["TenantLimit"]):
    def full(self) -> list[str]:
        """The tenants that have as many running turns as they may."""
        if not may_be_limited():
            return []
        by_tenant = Turn.objects.against_limits().order_by().values_list("conversation__tenant").annotate(Count("pk"))
        running = dict(by_tenant)
        limits = self.filter(tenant__in=running).values_list("tenant", "limit")
        return [tenant for tenant, limit in limits if running[tenant] >= limit]

    def reached(self) -> list[str]:
        """The tenants that are full, or have just been."""
        if not may_be_limited():
            return []
        lately = self.filter(reached_at__gte=timezone.now() - LATELY).values_list("tenant", flat=True)
        return sorted({*lately, *self.full()})


class TenantLimit(ChangingRow):
    """A tenant's MAX_RUNNING_TURNS, as a worker last saw it. Workers lock this row to count that tenant's turns."""

    id = IdField("limit")
    tenant = ExactCharField(max_length=200)
    limit = models.PositiveIntegerField()
    reached_at = models.DateTimeField(null=True)  # when a claim last took its last room

    objects = TenantLimitQuerySet.as_manager()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["tenant"], name="agentkit_limit_once")]
