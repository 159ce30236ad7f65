"""Finding turns and deliveries that nobody is moving. Any number of sweeps may run at once."""

import logging
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from agentkit.conf import settings
from agentkit.definitions.listeners import listeners
from agentkit.engine import dispatch, turn_context
from agentkit.engine.locks import locked_turn
from agentkit.engine.transitions import turns
from agentkit.models import Delivery, Turn
from agentkit.models.fields import DatabaseNow
from agentkit.models.turn import TurnQuerySet
from agentkit.sql import transactions
from agentkit.sql.locking import for_update
from agentkit.sql.retries import is_transient

logger = logging.getLogger(__name__)

# A turn that is only deep in a queue is sent again ever less often, up to this many times STALE_AFTER.
LONGEST_BACKOFF = 16


@dataclass(frozen=True, kw_only=True)
class Sweep:
    older_than: float | None = None
    resume: bool = True
    dry_run: bool = False

    def run(self) -> dict[str, str]:
        """What was done to each row: resumed, resent, woken, stale, failed, or unsent if the broker is down."""
        done: dict[str, str] = {}
        can_resend = True
        for turn_id in self.candidates().order_by("created_at").values_list("pk", flat=True):
            try:
                if action := self.sweep_one(turn_id, can_resend=can_resend):
                    done[turn_id] = action
                    can_resend = can_resend and action != "unsent"
                    logger.info("Sweep: turn %s %s", turn_id, action)
            except Exception as error:
                if is_transient(error):
                    raise
                logger.exception("Turn %s could not be swept", turn_id)  # and must not block the rest for ever
        if listeners:
            done |= self._resend_deliveries(can_resend)
        return done

    def candidates(self) -> TurnQuerySet:
        if self.older_than is None:
            silent = Turn.objects.silent_for(settings.STALE_AFTER)
            silent = silent.not_backing_off() if self.resume else silent
        else:
            silent = Turn.objects.silent_for(self.older_than)
        return silent | Turn.objects.due()

    def sweep_one(self, turn_id: str, *, can_resend: bool = True) -> str | None:
        # Whoever holds the lock is either working on the turn, or frozen and about to be timed out.
        with turn_context.unattended(), locked_turn(turn_id, skip_locked=True) as turn:
            if turn is None or not self.candidates().filter(pk=turn_id).exists():
                return None
            action = self._action_for(turn)
            if self.dry_run:
                return action
            if action == "woken":
                turns.wake(turn)
            elif action == "resent":
                backoff = settings.STALE_AFTER * min(2 ** (turn.resends + 1), LONGEST_BACKOFF)
                turn.write(resends=turn.resends + 1, wake_at=turn.conversation.locked_at + timedelta(seconds=backoff))
            elif self.resume:
                turns.recover(turn)
            else:
                turns.give_up(turn, "It was swept with --no-resume.")
        if action == "resent" and not (can_resend and dispatch.publish(turn_id)):
            # Nothing was sent, so there is nothing to back off from.
            Turn.objects.filter(pk=turn_id, wake_at=turn.wake_at).update(resends=turn.resends - 1, wake_at=None)
            return "unsent"
        return action

    def _action_for(self, turn: Turn) -> str:
        if turn.status == Turn.Status.WAITING:
            return "woken"
        if not self.resume:
            return "stale"
        return "resent" if turn.status == Turn.Status.PENDING else turns.recovery_outcome(turn)

    def _resend_deliveries(self, can_resend: bool) -> dict[str, str]:
        """Whether its hint was lost, its worker has died or its back-off is over, a delivery needs only a hint."""
        done = {}
        late = Delivery.objects.needing_a_hint(self.older_than).order_by("created_at")
        for delivery_id in late.values_list("pk", flat=True):
            with transactions.atomic():
                # An atomic listener has its row locked while it runs.
                found = for_update(late.filter(pk=delivery_id).annotate(now=DatabaseNow()), skip_locked=True)
                delivery: Any = found.first()
                if delivery is None:
                    continue
                waited = (delivery.now - (delivery.run_after or delivery.created_at)).total_seconds()
                backoff = min(max(waited, settings.STALE_AFTER), settings.STALE_AFTER * LONGEST_BACKOFF)
                if not self.dry_run:
                    delivery.write(resend_at=delivery.now + timedelta(seconds=backoff))
            can_resend = self.dry_run or (can_resend and dispatch.publish(delivery_id, dispatch.DELIVERY_TASK_NAME))
            if not can_resend:  # so there is nothing to back off from
                Delivery.objects.filter(pk=delivery_id, resend_at=delivery.resend_at).update(resend_at=delivery.now)
            done[delivery_id] = "resent" if can_resend else "unsent"
        return done
