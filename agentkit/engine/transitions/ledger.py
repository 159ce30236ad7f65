"""A model call's life. Its row is committed before the request is sent, so a killed attempt is on record."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

from django.utils import timezone

from agentkit.engine.transitions import spending
from agentkit.models import ModelCall, Turn
from agentkit.providers import Usage
from agentkit.sql import transactions
from agentkit.sql.prepared import Prepared
from agentkit.streaming import bus

Status = ModelCall.Status

_settles_later: ContextVar[bool] = ContextVar("agentkit_settles_later", default=False)

_RUNNING = Prepared(ModelCall, lambda pk: ModelCall.objects.filter(turn=pk, status=Status.RUNNING))


@dataclass(frozen=True)
class Bill:
    usage: Usage | None
    cost: Decimal | None
    latency_ms: int
    generated: bool  # whether the model wrote anything, counted or not


NOTHING_SPENT = Bill(Usage(), Decimal(0), latency_ms=0, generated=False)


def open_model_call(turn: Turn, model: str, **fields: Any) -> ModelCall:
    provider, _, name = model.partition(":")
    _notify_watchers(turn)
    return ModelCall(
        turn=turn,
        **_whose(turn),
        agent_name=turn.agent_name,
        provider=provider,
        model=name,
        snapshot_id=turn.snapshot_id,
        last_message_sequence=turn.conversation.last_message_sequence,
        **fields,
    ).insert()


def _whose(turn: Turn) -> dict[str, Any]:
    conversation = turn.conversation
    if conversation.is_replay:  # so that no sum by owner or by tenant counts it
        return {"label": f"replay:{conversation.tenant}"[:200] if conversation.tenant else "replay"}
    label = turn.engine_options.ledger or ""
    return {"owner_id": conversation.owner_id, "tenant": conversation.tenant, "label": label}


def complete(model_call: ModelCall, bill: Bill, finish_reason: str) -> None:
    _close(model_call, bill, status=Status.COMPLETED, finish_reason=finish_reason)


def fail(model_call: ModelCall, bill: Bill, error: dict[str, str], detail: str) -> None:
    _close(model_call, bill, status=Status.FAILED, error=error, error_detail=detail)
    _notify_watchers(model_call.turn)


def running_model_call(turn: Turn) -> ModelCall | None:
    for model_call in _RUNNING(turn.pk).fetch():
        model_call.turn = turn
        return model_call
    return None


def abandon(turn: Turn, status: Status) -> None:
    """Close the model call that a worker left open, and settle what it had reserved."""
    if (model_call := running_model_call(turn)) is None:
        return
    error = {"code": status.value, "message": f"The call was {status.value} before its reply was stored."}
    model_call.write(status=status, error=error, draft=None, completed_at=timezone.now())
    if (reservation := model_call.reservation) is None:
        return
    # Its worker has yet to say what it cost. Meanwhile no other call may take the room.
    charge = reservation["amount"] if status == Status.CANCELLED else "0"
    model_call.write(reservation={**reservation, "charged": charge})
    settle = partial(spending.settle, reservation, charge=Decimal(charge), release=True)
    if _settles_later.get():
        transactions.on_commit(partial(_in_own_transaction, settle))
    else:
        settle()


@contextmanager
def settling_after_commit() -> Iterator[None]:
    """For a transaction that may go on to lock other conversations, whose workers would be waiting for the counter."""
    token = _settles_later.set(True)
    try:
        yield
    finally:
        _settles_later.reset(token)


def _in_own_transaction(settle: Callable[[], None]) -> None:
    with transactions.atomic():
        settle()


def bill_late(model_call_id: str, turn: Turn | None, bill: Bill) -> None:
    """An abandoned model call still cost money. Only the figures change: no status, and no message."""
    abandoned = [Status.CANCELLED, Status.INTERRUPTED]
    for model_call in ModelCall.objects.filter(pk=model_call_id, status__in=abandoned, latency_ms=None):
        model_call.turn = turn
        _enter_bill(model_call, bill, release=False)


def _notify_watchers(turn: Turn | None) -> None:
    for turn_id in turn.watched_as if turn else ():
        bus.notify_after_commit(turn_id)


def _close(model_call: ModelCall, bill: Bill, **fields: Any) -> None:
    _enter_bill(model_call, bill, release=True, draft=None, completed_at=timezone.now(), **fields)


def _enter_bill(model_call: ModelCall, bill: Bill, *, release: bool, **fields: Any) -> None:
    tokens = vars(bill.usage) if bill.usage else {}
    model_call.write(cost=bill.cost, latency_ms=bill.latency_ms, **tokens, **fields)
    if model_call.reservation:
        # Output that nobody counted in full is charged at its most, or stopping every reply would beat the cap.
        ran_to_its_end = (
            model_call.status == Status.COMPLETED or (model_call.error or {}).get("code") == "malformed_reply"
        )
        uncounted = bill.generated and (bill.cost is None or not ran_to_its_end)
        charge = Decimal(model_call.reservation["amount"]) if uncounted else bill.cost or Decimal(0)
        charged_already = Decimal(model_call.reservation.get("charged", 0))
        spending.settle(model_call.reservation, charge=charge - charged_already, release=release)
    if (turn := model_call.turn) and (tokens or model_call.status == Status.COMPLETED):
        unpriced = turn.has_unpriced_calls or bill.cost is None
        turn.write(
            usage={kind: count + tokens.get(kind, 0) for kind, count in turn.usage.items()},
            cost=None if unpriced else (turn.cost or 0) + (bill.cost or 0),
            has_unpriced_calls=unpriced,
        )
