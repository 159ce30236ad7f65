"""One thread per process shows that its claims are alive, and notices when one is revoked."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from agentkit.background import Background
from agentkit.conf import settings
from agentkit.engine.locks import for_update
from agentkit.engine.runner.claims import Claim
from agentkit.models import Turn, db
from agentkit.models.fields import DatabaseNow
from agentkit.models.prepared import Among, Prepared
from agentkit.sql import pools

# How soon a cancelled turn's model call is aborted. It costs one read per process, however many turns run.
REVOCATION_POLL = 0.5

_CLAIMS = Prepared(Turn, lambda ids: Turn.objects.filter(Among("pk", ids)).order_by().values_list("claim"))
# One locked turn must not hold up the beats of the others.
_UNLOCKED = Prepared(
    Turn,
    lambda ids, tokens: for_update(
        Turn.objects.filter(Among("pk", ids), Among("claim", tokens)), skip_locked=True
    ).values_list("claim", "pk"),
)


class Heartbeat(Background[Claim]):
    @contextmanager
    def covering(self, claim: Claim) -> Iterator[None]:
        if db.is_shared():
            self.add(claim)
        try:
            yield
        finally:
            self.discard(claim)

    def interval(self) -> float:
        return min(REVOCATION_POLL, settings.HEARTBEAT_INTERVAL / 2)

    def tick(self, members: list[Claim]) -> None:
        now = time.monotonic()
        overdue = {claim for claim in members if claim.seconds_left <= 0}
        _tell_of_end(overdue)
        due = overdue | {claim for claim in members if now - claim.beaten_at >= settings.HEARTBEAT_INTERVAL}
        due = {claim for claim in due if not claim.had_last_beat}
        for claim in due:
            if on_beat := claim.on_beat:
                on_beat()

        pools.bypass(db.connection())  # tools may have emptied it
        for claim in _beat(due):
            claim.beaten_at = now
            # A last beat past the deadline tells the sweep that this worker hung, and did not die.
            claim.had_last_beat = claim in overdue

        standing = {token for (token,) in _CLAIMS([claim.turn_id for claim in members]).fetch()}
        lost = {claim for claim in members if claim.token not in standing}
        for claim in lost:
            claim.lost.set()
        _tell_of_end(lost)


def _tell_of_end(claims: set[Claim]) -> None:
    for claim in claims:
        if on_end := claim.on_end:
            on_end()


def _beat(claims: set[Claim]) -> list[Claim]:
    if not claims:
        return []
    with db.atomic(_UNLOCKED([each.turn_id for each in claims], [each.token for each in claims])) as (rows,):
        reached = dict(rows)
        Turn.objects.filter(pk__in=reached.values()).update(heartbeat_at=DatabaseNow())
    return [claim for claim in claims if claim.token in reached]


heartbeat = Heartbeat()


@contextmanager
def pingable() -> Iterator[Callable[[], None]]:
    """Yield a function with which another thread shows the database that this transaction's process lives."""
    current, busy = db.connection(), threading.RLock()
    is_open = True

    def exclusively(execute: Callable[..., Any], *args: Any) -> Any:
        with busy:
            return execute(*args)

    def send_ping() -> None:
        if busy.acquire(blocking=False):
            # The tool's own next query reports whatever is wrong.
            with suppress(Exception):
                if is_open and current.vendor == "mysql":
                    current.connection.ping()
                elif is_open:
                    current.connection.cursor().execute("SELECT 1")
            busy.release()

    def ping() -> None:
        # In a thread of its own, since it waits for a fetch or a copy that the tool has under way.
        if current.vendor != "sqlite":
            threading.Thread(target=send_ping, name="agentkit-ping", daemon=True).start()

    try:
        with current.execute_wrapper(exclusively):
            yield ping
    finally:
        with busy:
            is_open = False
