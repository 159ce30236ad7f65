"""One thread per process shows that its claims are alive, and notices when one is revoked."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from agentkit.background import Background
from agentkit.conf import settings
from agentkit.engine.runner.claim import Claim
from agentkit.models import Turn
from agentkit.models.fields import DatabaseNow
from agentkit.sql import database, pools, transactions
from agentkit.sql.locking import for_update
from agentkit.sql.prepared import Among, Prepared

# How soon a cancelled turn's model call is aborted. It costs one read per process, however many turns run.
REVOCATION_POLL = 0.5

_CLAIMS = Prepared(Turn, lambda ids: Turn.objects.filter(Among("pk", ids)).order_by().values_list("claim"))
# One locked turn must not hold up the beats of the others.
_UNLOCKED = Prepared(
    Turn,
    lambda ids, tokens: for_update(
        Turn.objects.filter(Among("pk", ids), Among("claim", tokens)), skip_locked=True
    ).values_list("claim"),
)


class Heartbeat(Background[Claim]):
    @contextmanager
    def covering(self, claim: Claim) -> Iterator[None]:
        if database.is_shared():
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

        pools.bypass(database.connection())  # tools may have emptied it
        for claim in self._beat(due):
            claim.beaten_at = now
            # A last beat past the deadline tells the sweep that this worker hung, and did not die.
            claim.had_last_beat = claim in overdue

        standing = {token for (token,) in _CLAIMS([claim.turn_id for claim in members]).fetch()}
        lost = {claim for claim in members if claim.token not in standing}
        for claim in lost:
            claim.lost.set()
        _tell_of_end(lost)

    def _beat(self, claims: set[Claim]) -> list[Claim]:
        if not claims:
            return []
        unlocked = _UNLOCKED([each.turn_id for each in claims], [each.token for each in claims])
        with transactions.atomic(unlocked) as (rows,):
            tokens = {token for (token,) in rows}
            # A thread may have died since the tick began, and its turn must not look alive.
            reached = [claim for claim in claims.intersection(self.members()) if claim.token in tokens]
            Turn.objects.filter(pk__in=[claim.turn_id for claim in reached]).update(heartbeat_at=DatabaseNow())
        return reached


def _tell_of_end(claims: set[Claim]) -> None:
    for claim in claims:
        if on_end := claim.on_end:
            on_end()


heartbeat = Heartbeat()
