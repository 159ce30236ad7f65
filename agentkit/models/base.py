from datetime import date, datetime, time
from typing import Any, Self, TypeVar

from django.conf import settings
from django.db import models, router
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from agentkit.sql import batch, django_internals

M = TypeVar("M", bound=models.Model, covariant=True)


class RowQuerySet(models.QuerySet[M]):
    @property
    def db(self) -> str:
        """Always the primary: a worker that read a lagging replica would repeat what it had done."""
        return django_internals.chosen_database(self) or router.db_for_write(self.model)

    def on_days(self, first: date | None, last: date | None = None) -> Self:
        """As a range of times, which an index can serve."""
        zone = timezone.get_current_timezone() if settings.USE_TZ else None
        rows = self
        if first:
            rows = rows.filter(created_at__gte=datetime.combine(_storable(first), time.min, zone))
        if last:
            rows = rows.filter(created_at__lte=datetime.combine(_storable(last), time.max, zone))
        return rows


def with_descendants(rows: models.QuerySet[Any], parent: str, pk: str) -> list[str]:
    """A query a level, since trees are shallow."""
    found = level = [pk]
    while level := list(rows.filter(**{f"{parent}__in": level}).order_by().values_list("pk", flat=True)):
        found = found + level
    return found


def _storable(day: date) -> date:
    return min(max(day, date(1971, 1, 1)), date(9998, 1, 1))


class Row(models.Model):
    created_at = models.DateTimeField(_("created at"), default=timezone.now, editable=False)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return str(self.pk)

    def insert(self) -> Self:
        batch.store(self, None)
        return self


class ChangingRow(Row):
    updated_at = models.DateTimeField(_("updated at"), auto_now=True)

    class Meta:
        abstract = True

    def insert(self) -> Self:
        self.updated_at = self.created_at
        return super().insert()

    def write(self, **values: Any) -> None:
        """Set these fields and store only them, so that no stale copy of another is written back."""
        values["updated_at"] = timezone.now()
        for name, value in values.items():
            setattr(self, name, value)
        batch.store(self, values)
