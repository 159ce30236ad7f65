"""Finding turns that nobody is moving. Any number of sweeps may run at once."""

import logging
from dataclasses import dataclass
from datetime import timedelta

from agentkit.conf import settings
from agentkit.engine import dispatch, turn_context
from agentkit.engine.locks import locked_turn
from agentkit.engine.transitions import turns
from agentkit.models import Turn, db
from agentkit.models.turn import TurnQuerySet

logger = logging.getLogger(__name__)

# A turn that is only deep in a queue is sent again ever less often, up to this many times STALE_AFTER.
LONGEST_BACKOFF = 16


@dataclass(frozen=True, kw_only=True)
class Sweep:
    older_than: float | None = None
    resume: bool = True
    dry_run: bool = False

    def run(self) -> dict[str, str]:
        """What was done to each turn: resumed, resent, woken, stale, failed, or unsent if the broker is down."""
        done: dict[str, str] = {}
        can_resend = True
        for turn_id in self.candidates().order_by("created_at").values_list("pk", flat=True):
            try:
                if action := self.sweep_one(turn_id, can_resend=can_resend):
                    done[turn_id] = action
                    can_resend = can_resend and action != "unsent"
                    logger.info("Sweep: turn %s %s", turn_id, action)
            except Exception as error:
                if db.is_transient(error):
                    raise
                logger.exception("Turn %s could not be swept", turn_id)  # and must not block the rest for ever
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
        return "resent" if turn.status == Turn.Status.PENDING else turns.prognosis(turn)
