"""Redis, where there is one, as a short cut from workers to watchers. Nothing on it is needed: the rows have it all."""

import atexit
import json
import logging
import time
from collections import deque
from functools import cache
from typing import Any

from agentkit.background import Background
from agentkit.conf import settings
from agentkit.sql import transactions

logger = logging.getLogger(__name__)

PREFIX = "agentkit:"
PATIENCE = 0.5
RETRY_AFTER = 3
# After each round trip, so that the next carries more.
GATHER = 0.01


@cache
def client(url: str) -> Any:
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    # One immediate retry replaces a stale connection. After that the rows must do.
    retry = Retry(NoBackoff(), 1)
    return redis.Redis.from_url(url, socket_timeout=PATIENCE, socket_connect_timeout=PATIENCE, retry=retry)


class Publisher(Background[str]):
    """A thread of its own, so that no turn waits for Redis, and what busy ones publish shares round trips."""

    def _reset(self) -> None:
        super()._reset()
        self._waiting: deque[tuple[str, str]] = deque()
        self.down_until = 0.0

    def interval(self) -> float:
        return 1  # it is hurried for each message, so this is only how long it lingers

    def put(self, url: str, channel: str, message: str) -> None:
        if time.monotonic() >= self.down_until:
            self._waiting.append((channel, message))
            self.add(url)
            self.hurry()

    def tick(self, members: list[str]) -> None:
        for url in members:
            self.discard(url)  # first, so that a message that comes meanwhile adds it again
        # A commit may have given notice of one turn several times.
        messages = dict.fromkeys(self._waiting.popleft() for _ in range(len(self._waiting)))
        try:
            pipeline = client(members[0]).pipeline(transaction=False)
            for channel, message in messages:
                pipeline.publish(channel, message)
            pipeline.execute()
        except Exception as error:
            self.down_until = time.monotonic() + RETRY_AFTER
            logger.warning("Redis can't be reached, so streams fall back to the database: %r", error)
        time.sleep(GATHER)


publisher = Publisher()
atexit.register(publisher.finish)


def publish(row_id: str, delta: list[Any] | None = None) -> None:
    """Send a piece of a turn's reply or, with none, word that a turn or a conversation has changed."""
    if url := settings.REDIS_URL:
        publisher.put(url, PREFIX + row_id, json.dumps(delta, ensure_ascii=False))


def notify_after_commit(row_id: str) -> None:
    if settings.REDIS_URL:
        transactions.on_commit(lambda: publish(row_id))
