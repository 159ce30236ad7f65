"""Which turn a worker takes when it gets a hint. Each process goes round the tenants' lines, one turn from each."""

import random
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from agentkit.conf import settings
from agentkit.engine import claiming, dispatch
from agentkit.engine.claiming import Miss
from agentkit.engine.runner.run import TurnRun
from agentkit.engine.transitions import lines, running_limit
from agentkit.models import Turn
from agentkit.sql.retries import retrying

# For how long a worker goes round while all that it could take is locked. Then it puts the hint back.
PATIENCE = 5
PAUSE = 0.02
# Hints come roughly in order. If a turn that is this much older than the one named still waits, its own may be lost.
OUT_OF_ORDER = timedelta(seconds=1)

_last_served: int | None = None  # the key of a line


class _Claimed(NamedTuple):
    run: TurnRun
    in_line_since: datetime | None  # which the claim has cleared on the turn


def claim_next(hint: str, is_stopping: Callable[[], bool]) -> TurnRun | None:
    found = claiming.claim_unless_it_has_line(hint, joins_line=True)
    if isinstance(found, TurnRun):
        return found
    # A deleted turn may have run on another turn's hint, which must then have this one.
    if not (isinstance(found, Turn) or found is Miss.DELETED):
        return None
    give_up_at = time.monotonic() + PATIENCE
    hinted_line = found.line if isinstance(found, Turn) else None
    hinted_at = found.in_line_since if isinstance(found, Turn) else None
    empty_rounds = 0
    while True:
        misses: set[Miss] = set()
        if claimed := _go_round(misses, hinted_line):
            if hinted_at and claimed.in_line_since and hinted_at - claimed.in_line_since > OUT_OF_ORDER:
                # Or each turn would wait for the next one's hint, and none for long enough to be swept.
                dispatch.publish_again(hint)
            return claimed.run
        hinted_line = None
        empty_rounds = empty_rounds + 1 if misses <= {Miss.TENANT_FULL} else 0
        # One isn't proof. A line that it had passed may have gained a turn, whose hint took one further on.
        if empty_rounds == 2:
            return None
        if not empty_rounds and (is_stopping() or time.monotonic() > give_up_at):
            dispatch.publish(hint)
            return None
        if misses & {Miss.LOCKED, Miss.TENANT_LOCKED} and Miss.SETTLED not in misses:
            time.sleep(random.uniform(0.5, 1.5) * PAUSE)


def _go_round(misses: set[Miss], hinted_line: int | None) -> _Claimed | None:
    """TENANT_SETTINGS may be slow, so only a full tenant's own hints ask it whether the limit has been raised."""
    global _last_served
    # At random, or where processes are often replaced the first line would always be served first.
    start = random.randint(0, lines.LAST_KEY) if _last_served is None else _last_served
    for head in lines.heads(after=start):
        _last_served = head.line
        if settings.TENANT_SETTINGS and head.line != hinted_line and running_limit.is_full(head.conversation.tenant):
            misses.add(Miss.TENANT_FULL)
        elif claimed := _claim_first(head, misses):
            return claimed
    return None


def _claim_first(head: Turn, misses: set[Miss]) -> _Claimed | None:
    """The oldest turn of one line that no other worker is claiming."""
    passed_over = []
    turn: Turn | None = head
    while turn:
        outcome = claiming.claim_for_tenant(turn, skip_locked=True)
        if isinstance(outcome, TurnRun):
            return _Claimed(outcome, turn.in_line_since)
        misses.add(outcome)
        if outcome not in (Miss.GONE, Miss.LOCKED):
            break
        passed_over.append(turn.pk)
        turn = retrying(lambda: lines.first_behind(head, passed_over))
    return None
