"""A worker's side of streaming: the reply so far, kept in one column of its model call."""

import time

from django.utils.functional import cached_property

from agentkit.background import Background
from agentkit.conf import settings
from agentkit.models import ModelCall
from agentkit.sql import database, pools, transactions
from agentkit.sql.locking import for_update
from agentkit.sql.prepared import Among, Prepared
from agentkit.streaming import bus
from agentkit.text import clean

# Each flush writes the whole draft, so a long one is flushed less often.
CHARS_A_SECOND = 20_000
# Each delta repeats this many characters, so a watcher who has just subscribed needn't wait for the next flush.
OVERLAP = 400
# With more replies than this in a process, and Redis to carry their deltas, it flushes half as often.
MANY_REPLIES = 50

# The status is a draft's fence: whoever revokes a claim also closes its model call. A locked row is left for later.
_RUNNING = Prepared(
    ModelCall,
    lambda ids: for_update(ModelCall.objects.filter(Among("pk", ids), status="running"), skip_locked=True).values_list(
        "pk"
    ),
)


class DraftWriter:
    def __init__(self, model_call_id: str, watched_as: list[str]) -> None:
        self.model_call_id = model_call_id
        self.watched_as = watched_as
        self.texts = {"text": "", "reasoning": ""}
        self.flushed_size = 0
        self.flushed_at = 0.0

    def __enter__(self) -> "DraftWriter":
        if database.is_shared():
            flusher.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        flusher.discard(self)

    def add(self, channel: str, text: str) -> None:
        offset = max(len(self.texts[channel]) - OVERLAP, 0)
        self.texts[channel] += clean(text)
        for turn_id in self.watched_as:
            bus.publish(turn_id, [self.model_call_id, channel, offset, self.texts[channel][offset:]])

    def is_due(self, now: float) -> bool:
        size = sum(map(len, self.texts.values()))
        return size > self.flushed_size and now - self.flushed_at >= size / CHARS_A_SECOND

    def write(self) -> int:
        """In a transaction that holds the fence. Returns the size of what it wrote."""
        texts = dict(self.texts)
        self._row.write(draft=texts)
        return sum(map(len, texts.values()))

    @cached_property
    def _row(self) -> ModelCall:
        return ModelCall(id=self.model_call_id)


class Flusher(Background[DraftWriter]):
    """A thread of its own, so that the workers' threads hold no connection while they read a stream."""

    def interval(self) -> float:
        if not settings.REDIS_URL:
            return 0.1
        return 0.5 if len(self.members()) > MANY_REPLIES else 0.25

    def tick(self, members: list[DraftWriter]) -> None:
        """One transaction, however many replies."""
        now = time.monotonic()
        if not (due := {writer.model_call_id: writer for writer in members if writer.is_due(now)}):
            return
        try:
            with transactions.atomic(_RUNNING(list(due))) as (rows,):
                sizes = {due[model_call_id]: due[model_call_id].write() for (model_call_id,) in rows}
        finally:
            pools.release()  # tools may hold all of the pool but one, and turns need that
        for writer, size in sizes.items():  # only now, so that after a failure they are still due
            writer.flushed_size = size
            writer.flushed_at = now


flusher = Flusher()
