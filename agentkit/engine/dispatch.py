"""Telling Celery that a turn may have work. The message is only a hint: if it is lost, the sweep sends another."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from celery import current_app
from kombu import pools

from agentkit.conf import settings
from agentkit.models import Turn, db

logger = logging.getLogger(__name__)

TASK_NAME = "agentkit.advance_turn"

_driven_here: ContextVar[dict[str, float]] = ContextVar("agentkit_driven_here")


@contextmanager
def driving_here(conversation_id: str, up_to: float) -> Iterator[None]:
    """Send no hints for a conversation's turns up to a sequence, or their children: this process drives them."""
    token = _driven_here.set({**_driven_here.get({}), conversation_id: up_to})
    try:
        yield
    finally:
        _driven_here.reset(token)


def after_commit(turn: Turn) -> None:
    driven = _driven_here.get({})
    is_ours = turn.sequence <= driven.get(turn.conversation_id, 0)
    if not (is_ours or (turn.root_turn_id and turn.conversation.root_id in driven)):
        turn_id = turn.pk
        db.on_commit(lambda: publish(turn_id))


def publish(turn_id: str) -> bool:
    task: Any = current_app.tasks[TASK_NAME]
    if current_app.conf.task_always_eager:
        task.apply([turn_id])
        return True
    route = {"queue": settings.QUEUE} if settings.QUEUE else {}
    try:
        timeout = current_app.conf.get("broker_pool_acquire_timeout")  # a setting only since Celery 5.7
        with pools.producers[_broker(current_app.pool)].acquire(block=True, timeout=timeout) as producer:
            # Left to itself, kombu would keep a web request waiting while it retried a broker that is down.
            producer.connection.ensure_connection(max_retries=0)
            # One immediate retry replaces a pooled connection that has gone stale.
            policy = {"max_retries": 1, "interval_start": 0, "interval_step": 0, "interval_max": 0}
            task.apply_async([turn_id], producer=producer, retry=True, retry_policy=policy, **route)
    except Exception as error:
        logger.warning("The broker did not take turn %s, so the sweep will send it again: %r", turn_id, error)
        return False
    return True


@lru_cache(8)
def _broker(pool: Any) -> Any:
    broker = pool.connection
    if broker.transport.driver_type != "redis":
        return broker
    # Its sockets have no timeout by default, so a server that has gone silent would hold a request for ever.
    return broker.clone(transport_options={"socket_timeout": 2, "socket_connect_timeout": 2} | broker.transport_options)
