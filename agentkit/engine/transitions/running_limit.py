"""MAX_RUNNING_TURNS. The running turns are counted afresh for each claim, so a crash leaves no counter to repair."""

from functools import partial

from django.db.models import QuerySet
from django.utils import timezone

from agentkit.engine.transitions import lines
from agentkit.models import Turn
from agentkit.models.tenant_limit import TenantLimit
from agentkit.sql.locking import for_update
from agentkit.sql.retries import retrying

NO_LIMIT = 2**31 - 1
# When a limit is raised, this many more turns start at once. Each that ends starts another.
MOST_HINTS = 100


def lock(tenant: str, limit: int, *, skip_locked: bool) -> TenantLimit | None:
    """Inside a transaction, and before any other lock. None if it is being skipped."""
    limit = min(limit, NO_LIMIT)
    if (row := for_update(_row_of(tenant), skip_locked=skip_locked).first()) is None:
        TenantLimit.objects.get_or_create(tenant=tenant, defaults={"limit": limit})
        row = for_update(_row_of(tenant), skip_locked=skip_locked).first()
    if row and row.limit != limit:
        if limit > row.limit:
            lines.hint_again(tenant, min(limit - row.limit, MOST_HINTS))
        row.write(limit=limit)
    return row


def take_room(locked: TenantLimit) -> bool:
    """Whether there is room for the turn that this transaction is about to claim."""
    room = _room_in(locked)
    if room == 1:
        locked.write(reached_at=timezone.now())
    return room > 0


def is_full(tenant: str) -> bool:
    """By the limit that a worker last saw, and with no lock."""
    row = retrying(_row_of(tenant).filter(limit__lt=NO_LIMIT).first)
    return row is not None and retrying(partial(_room_in, row)) <= 0


def lift(tenant: str) -> None:
    """The tenant has no limit now. If it had one, turns may be waiting whose hints were dropped."""
    limited = _row_of(tenant).filter(limit__lt=NO_LIMIT)
    if limited.exists() and limited.update(limit=NO_LIMIT):
        lines.hint_again(tenant, MOST_HINTS)


def _room_in(row: TenantLimit) -> int:
    return row.limit - Turn.objects.against_limits().filter(conversation__tenant=row.tenant).count()


def _row_of(tenant: str) -> QuerySet[TenantLimit]:
    return TenantLimit.objects.filter(tenant=tenant)
