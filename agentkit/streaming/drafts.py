"""A worker's side of streaming: the reply so far, kept in one column of its model call."""

import time

from django.utils import timezone

from agentkit.background import Background
from agentkit.conf import settings
from agentkit.models import ModelCall
from agentkit.sql import database, pools
from agentkit.streaming import bus
from agentkit.text import clean

# Each flush writes the whole draft, so a long one is flushed less often.
CHARS_A_SECOND = 20_000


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
        offset = len(self.texts[channel])
        text = clean(text)
        self.texts[channel] += text
        for turn_id in self.watched_as:
            bus.publish(turn_id, [self.model_call_id, channel, offset, text])

    def flush(self) -> None:
        texts = dict(self.texts)
        size = sum(map(len, texts.values()))
        if size > self.flushed_size and time.monotonic() - self.flushed_at >= size / CHARS_A_SECOND:
            # The status is this write's fence: whoever revokes a claim also closes its model call.
            running = ModelCall.objects.filter(pk=self.model_call_id, status=ModelCall.Status.RUNNING)
            running.update(draft=texts, updated_at=timezone.now())
            self.flushed_size = size
            self.flushed_at = time.monotonic()


class Flusher(Background[DraftWriter]):
    """A thread of its own, so that the workers' threads hold no connection while they read a stream."""

    def interval(self) -> float:
        return 0.25 if settings.REDIS_URL else 0.1

    def tick(self, members: list[DraftWriter]) -> None:
        try:
            for writer in members:
                writer.flush()
        finally:
            pools.release()  # tools may hold all of the pool but one, and turns need that


flusher = Flusher()
