"""A delivery's life. Nothing but its own row is locked, so none of this can hold up a turn."""

from datetime import timedelta
from typing import Any

from agentkit.conf import settings
from agentkit.definitions.listeners import Listener
from agentkit.engine import dispatch
from agentkit.models import Delivery, ToolExecution, Turn
from agentkit.models.fields import DatabaseNow

Status = Delivery.Status

FIRST_BACKOFF = 10
LONGEST_BACKOFF = 3600


def create(listener: Listener, row: Turn | ToolExecution) -> None:
    """In the transaction that makes the change which the signal reports."""
    turn = row if isinstance(row, Turn) else row.turn
    delivery = Delivery(
        listener=listener.name,
        signal=listener.signal,
        turn_id=turn.pk,
        execution_id=None if row is turn else row.pk,
        reported={"status": row.status, "error": row.error},
        resend_at=turn.conversation.locked_at + timedelta(seconds=settings.STALE_AFTER),
    )
    dispatch.deliver_after_commit(delivery.insert().pk)


def claim(locked: Delivery) -> None:
    """For as long as its worker renews it. The attempt is counted now, so that one which kills its worker counts."""
    locked.attempts += 1
    _update(locked, status=Status.RUNNING, attempts=locked.attempts, **_not_before(settings.STALE_AFTER))


def renew(claimed: Delivery) -> None:
    _same_attempt(claimed).update(**_not_before(settings.STALE_AFTER))


def complete(claimed: Delivery) -> None:
    Delivery.objects.filter(pk=claimed.pk).delete()


def has_attempts_left(delivery: Delivery) -> bool:
    return delivery.attempts < settings.MAX_DELIVERY_ATTEMPTS


def back_off(claimed: Delivery, detail: str) -> None:
    seconds = min(FIRST_BACKOFF * 3 ** min(claimed.attempts - 1, 10), LONGEST_BACKOFF)
    _same_attempt(claimed).update(status=Status.PENDING, error_detail=detail, **_not_before(seconds))


def give_up(claimed: Delivery, detail: str) -> None:
    _same_attempt(claimed).update(status=Status.FAILED, error_detail=detail, run_after=None, resend_at=None)


def reopen(locked: Delivery) -> None:
    resend_at = DatabaseNow() + timedelta(seconds=settings.STALE_AFTER)
    _update(locked, status=Status.PENDING, attempts=0, run_after=None, resend_at=resend_at)
    dispatch.deliver_after_commit(locked.pk)


def _not_before(seconds: float) -> dict[str, Any]:
    return dict.fromkeys(("run_after", "resend_at"), DatabaseNow() + timedelta(seconds=seconds))


def _same_attempt(claimed: Delivery) -> Any:
    """No row, if it has been completed, or another worker has claimed it since."""
    return Delivery.objects.filter(pk=claimed.pk, status=Status.RUNNING, attempts=claimed.attempts)


def _update(locked: Delivery, **fields: Any) -> None:
    Delivery.objects.filter(pk=locked.pk).update(**fields)
