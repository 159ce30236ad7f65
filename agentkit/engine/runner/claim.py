"""A worker's right to write to a turn, and the one fence that checks it."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet

from agentkit.conf import settings
from agentkit.engine.crashes import ClaimLost
from agentkit.models import Conversation, Turn
from agentkit.models.fields import DatabaseNow
from agentkit.sql import transactions
from agentkit.sql.leases import Lease
from agentkit.sql.locking import for_update
from agentkit.sql.prepared import Prepared, Read

# What others may change while a turn runs: messages and turns are added, a person is asked for, tool calls are
# decided on, model calls are billed late, and its tools start children.
_COUNTERS = ("last_message_sequence", "last_turn_sequence", "has_summaries", "with_people_since")
_SHARED = ("updated_at", "timeline", "usage", "cost", "has_unpriced_calls", "has_children")


def _conversation(pk: str, **filters: Any) -> QuerySet[Conversation]:
    return for_update(Conversation.objects.filter(pk=pk, **filters))


def _claimed(pk: str, token: str, **filters: Any) -> QuerySet[Turn]:
    return for_update(Turn.objects.filter(pk=pk, claim=token, **filters))


_LOCK = Prepared(Conversation, lambda pk: _conversation(pk).values_list(DatabaseNow(), *_COUNTERS))
_CHECK = Prepared(Turn, lambda pk, token: _claimed(pk, token).values_list(*_SHARED))
_SAME_CONVERSATION = Prepared(
    Conversation,
    lambda pk, last_message, last_turn: _conversation(
        pk, last_message_sequence=last_message, last_turn_sequence=last_turn
    ).values_list("pk"),
)
_SAME_TURN = Prepared(Turn, lambda pk, token, at: _claimed(pk, token, updated_at=at).values_list("pk"))


class Claim:
    def __init__(self, turn: Turn, seconds: float) -> None:
        """`seconds` is what is left of the turn's time budget."""
        self.turn_id = turn.pk
        self.token = turn.claim
        self._conversation = copy(turn.conversation)
        self._made_at = time.monotonic()
        self._deadline = self._made_at + seconds

        # Kept by the heartbeat.
        self.beaten_at = self._made_at
        self.had_last_beat = False
        self.lost = threading.Event()

        # Set by the step that is under way, and called by the heartbeat's thread, so they must not wait.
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
        locks = [*self._root(), _LOCK(conversation.pk), _CHECK(self.turn_id, self.token)]
        with transactions.atomic(*locks) as (*_, locked, held):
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
        with transactions.assuming(
            *self._root(),
            _SAME_CONVERSATION(conversation.pk, conversation.last_message_sequence, conversation.last_turn_sequence),
            _SAME_TURN(self.turn_id, self.token, cached.updated_at),
        ):
            yield conversation

    @contextmanager
    def recalling_if_hung(self, leases: Sequence[Lease]) -> Iterator[None]:
        """A tool with no timeout loses its connections once its turn is out of time and has been ended."""

        def recall() -> None:
            # Or should have been by now: the sweep can't end a turn that the tool has locked.
            grace = 0 if self.lost.is_set() else settings.STALE_AFTER
            if self.seconds_left <= -grace:
                for lease in leases:
                    lease.recall()

        self.on_end = recall
        try:
            yield
        finally:
            self.on_end = None

    def _root(self) -> list[Read[Any]]:
        return [_LOCK(self._conversation.root_id)] if self._conversation.root_id else []
