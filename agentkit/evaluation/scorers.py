from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from django.db.models import Sum

from agentkit.engine.turn_context import engine_code
from agentkit.models import ReplayResult, Turn

Value = bool | int | float | Decimal | None


@dataclass(frozen=True)
class Score:
    """What a scorer returns if it has more to say than a value. With a `model`, it is shown as that model's opinion."""

    value: Value
    reason: str = ""
    model: str = ""


Scorer = Callable[[Turn, Turn], Value | Score]


def same_calls(original: Turn, replayed: Turn) -> bool:
    with engine_code():  # a tenant's role may not read the engine's tables
        return bool(ReplayResult.objects.get(turn=replayed).same_calls)


def cost_change(original: Turn, replayed: Turn) -> Decimal | None:
    """In dollars. Child turns are left out, since a replay takes most of their answers from the record."""
    if original.error or replayed.error or original.cost is None or replayed.cost is None:
        return None
    return Decimal(replayed.cost) - Decimal(original.cost)


def time_change(original: Turn, replayed: Turn) -> float | None:
    """In seconds of waiting for the model. A replay waits for no recorded tool, and for no person."""
    if original.error or replayed.error:
        return None
    with engine_code():
        return (_milliseconds_of(replayed) - _milliseconds_of(original)) / 1000


def _milliseconds_of(turn: Turn) -> int:
    return turn.model_calls.aggregate(total=Sum("latency_ms"))["total"] or 0


DEFAULT_SCORERS: tuple[Scorer, ...] = (same_calls, cost_change, time_change)  # in the admin and `replay_turns`
