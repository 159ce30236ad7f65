"""A worker's right to write to a turn, and the one fence that checks it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from datetime import timedelta
from typing import Any

from celery.exceptions import SoftTimeLimitExceeded
from django.db.models import QuerySet

from agentkit.engine.locks import for_update
from agentkit.models import Conversation, Turn, db
from agentkit.models.fields import DatabaseNow
from agentkit.models.prepared import Prepared, Read

# Raised into whatever is running, so it says nothing about the outcome of that: it is handled as a crash.
CRASHES = (SoftTimeLimitExceeded,)


class ClaimLost(Exception):
    """The turn was swept, cancelled or deleted. Whoever did that has also put its rows in order."""


def is_crash(error: BaseException) -> bool:
    """Whether an error that came through the project's code is the worker's trouble, and no fault of that code."""
    return isinstance(error, (ClaimLost, *CRASHES)) or db.is_transient(error)


# What others may change while a turn runs: messages and turns are added, calls are decided on or billed late,
# and its tools start children.
_COUNTERS = ("last_message_sequence", "last_turn_sequence", "has_summaries")
_SHARED = ("updated_at", "timeline", "usage", "cost", "has_unpriced_calls", "has_children")


def _conversation(pk: str, **filters: Any) -> QuerySet[Conversation]:
    return for_update(Conversation.objects.filter(pk=pk, **filters))


def _claimed(pk: str, token: str, **filters: Any) -> QuerySet[Turn]:
    return for_update(Turn.objects.filter(pk=pk, claim=token, **filters))


_LOCK = Prepared(Conversation, lambda pk: _conversation(pk).values_list(DatabaseNow(), *_COUNTERS))
_CHECK = Prepared(Turn, lambda pk, token: _claimed(pk, token).values_list(*_SHARED))
_SAME_CONVERSATION = Prepared(
    Conversation, lambda pk, m, t: _conversation(pk, last_message_sequence=m, last_turn_sequence=t).values_list("pk")
)
_SAME_TURN = Prepared(Turn, lambda pk, token, at: _claimed(pk, token, updated_at=at).values_list("pk"))


class Claim:
    def __init__(self, turn: Turn, seconds: float) -> None:
        self.turn_id, self.token, self._conversation = turn.pk, turn.claim, copy(turn.conversation)
        self._made_at = self.beaten_at = time.monotonic()
        self._deadline = self._made_at + seconds
        self.lost = threading.Event()
        self.had_last_beat = False
        # Set by whatever the worker is doing, and called by the heartbeat's thread, so they must not wait.
        self.on_end: Callable[[], None] | None = None  # again and again, once it is lost or out of time
        self.on_beat: Callable[[], None] | None = None

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @contextmanager
    def fence(self, cached: Turn | None = None) -> Iterator[Conversation]:
        """A transaction that is entered only while the claim stands, and during which it can't be revoked.

        A cached copy of the turn is brought up to date.
        """
        conversation = copy(self._conversation)
        with db.atomic(*self._root(), _LOCK(conversation.pk), _CHECK(self.turn_id, self.token)) as (*_, locked, held):
            if not (locked and held):
                raise ClaimLost
            vars(conversation).update(zip(("locked_at", *_COUNTERS), locked[0], strict=True))
            if cached:
                vars(cached).update(zip(_SHARED, held[0], strict=True))
            yield conversation

    @contextmanager
    def fence_if_unchanged(self, cached: Turn) -> Iterator[Conversation]:
        """The same fence, passed as the writes are sent. If anyone else has written, it raises `Outdated`."""
        conversation = cached.conversation
        # The database's clock, carried forward from the claim.
        conversation.locked_at = self._conversation.locked_at + timedelta(seconds=time.monotonic() - self._made_at)
        with db.assuming(
            *self._root(),
            _SAME_CONVERSATION(conversation.pk, conversation.last_message_sequence, conversation.last_turn_sequence),
            _SAME_TURN(self.turn_id, self.token, cached.updated_at),
        ):
            yield conversation

    def _root(self) -> list[Read[Any]]:
        return [_LOCK(self._conversation.root_id)] if self._conversation.root_id else []
