"""Redis, where there is one, as a short cut from workers to watchers. Nothing on it is needed: the rows have it all."""

import json
import logging
import time
from functools import cache
from typing import Any

from agentkit.conf import settings
from agentkit.models import db

logger = logging.getLogger(__name__)

PREFIX = "agentkit:"
PATIENCE = 0.5
RETRY_AFTER = 3

_down_until = 0.0


@cache
def client(url: str) -> Any:
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    # One immediate retry replaces a stale connection. More would hold up the model's stream.
    retry = Retry(NoBackoff(), 1)
    return redis.Redis.from_url(url, socket_timeout=PATIENCE, socket_connect_timeout=PATIENCE, retry=retry)


def publish(turn_id: str, delta: list[Any] | None = None) -> None:
    """Send a piece of a reply or, with none, word that the turn's rows have changed."""
    global _down_until
    if not settings.REDIS_URL or time.monotonic() < _down_until:
        return
    try:
        client(settings.REDIS_URL).publish(PREFIX + turn_id, json.dumps(delta))
    except Exception as error:
        _down_until = time.monotonic() + RETRY_AFTER
        logger.warning("Redis can't be reached, so streams fall back to the database: %r", error)


def poke_after_commit(turn_id: str) -> None:
    if settings.REDIS_URL:
        db.on_commit(lambda: publish(turn_id))
