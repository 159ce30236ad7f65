"""A worker's right to write to a turn, and the one fence that checks it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from celery.exceptions import SoftTimeLimitExceeded

from agentkit.engine.locks import lock_conversation
from agentkit.models import Conversation, Turn, db
from agentkit.models.fields import DatabaseNow

# Raised into whatever is running, so it says nothing about the outcome of that: it is handled as a crash.
CRASHES = (SoftTimeLimitExceeded,)


class ClaimLost(Exception):
    """The turn was swept, cancelled or deleted. Whoever did that has also put its rows in order."""


class Claim:
    def __init__(self, turn: Turn, seconds: float) -> None:
        self.turn_id, self.conversation_id, self.token = turn.pk, turn.conversation_id, turn.claim
        self.beaten_at = time.monotonic()
        self._deadline = self.beaten_at + seconds
        self.lost = threading.Event()
        # Set by whatever the worker is doing, and called by the heartbeat's thread.
        self.on_loss: Callable[[], None] | None = None
        self.on_beat: Callable[[], None] | None = None

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @contextmanager
    def fence(self) -> Iterator[Conversation]:
        """A transaction that is entered only while the claim stands, and during which it can't be revoked."""
        with db.atomic():
            try:
                conversation = lock_conversation(self.conversation_id)
            except Conversation.DoesNotExist:
                raise ClaimLost from None
            if not Turn.objects.filter(pk=self.turn_id, claim=self.token).update(heartbeat_at=DatabaseNow()):
                raise ClaimLost
            yield conversation
