"""A worker's right to write to a turn, and the one fence that checks it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy

from celery.exceptions import SoftTimeLimitExceeded

from agentkit.engine.locks import for_update
from agentkit.models import Conversation, Turn, db
from agentkit.models.fields import DatabaseNow
from agentkit.models.prepared import Prepared

# Raised into whatever is running, so it says nothing about the outcome of that: it is handled as a crash.
CRASHES = (SoftTimeLimitExceeded,)


class ClaimLost(Exception):
    """The turn was swept, cancelled or deleted. Whoever did that has also put its rows in order."""


_COUNTERS = ("last_message_sequence", "last_turn_sequence", "has_summaries")
_LOCK = Prepared(
    Conversation, lambda pk: for_update(Conversation.objects.filter(pk=pk)).values_list(*_COUNTERS, DatabaseNow())
)
_CHECK = Prepared(Turn, lambda pk, token: for_update(Turn.objects.filter(pk=pk, claim=token)).values_list("pk"))


class Claim:
    def __init__(self, turn: Turn, seconds: float) -> None:
        self.turn_id, self.token, self._conversation = turn.pk, turn.claim, turn.conversation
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
        conversation = copy(self._conversation)
        locks = [(_LOCK, [pk]) for pk in (conversation.root_id, conversation.pk) if pk]
        with db.atomic(*locks, self._check()) as (*_, locked, standing):
            if not (locked and standing):
                raise ClaimLost
            *counters, conversation.locked_at = locked[0]
            vars(conversation).update(zip(_COUNTERS, counters, strict=True))
            yield conversation

    def _check(self) -> db.Read:
        return _CHECK, [self.turn_id, self.token]
