"""Telling Celery that a turn or a delivery may have work.

The message is only a hint: if it is lost, the sweep sends another.
"""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from celery import current_app
from kombu import pools

from agentkit.conf import settings
from agentkit.models import Turn
from agentkit.seams import Seam
from agentkit.sql import transactions

logger = logging.getLogger(__name__)

TASK_NAME = "agentkit.advance_turn"
DELIVERY_TASK_NAME = "agentkit.deliver"

_driven_here: ContextVar[dict[str, float]] = ContextVar("agentkit_driven_here")


@contextmanager
def driving_here(conversation_id: str, up_to: float) -> Iterator[None]:
    """Send no hints for a conversation's turns up to a sequence, or their children: this process drives them.

    If it drives all of them, it drives their background calls too.
    """
    driven = _driven_here.get({})
    token = _driven_here.set({**driven, conversation_id: max(up_to, driven.get(conversation_id, 0))})
    try:
        yield
    finally:
        _driven_here.reset(token)


def after_commit(turn: Turn) -> bool:
    """Returns whether a hint will be sent."""
    driven = _driven_here.get({})
    is_ours = turn.sequence <= driven.get(turn.conversation_id, 0)
    if turn.is_side_turn:
        is_ours = driven.get(turn.conversation.top_id) == math.inf
    if is_ours or (turn.root_turn_id and turn.conversation.root_id in driven):
        return False
    turn_id = turn.pk
    transactions.on_commit(lambda: publish(turn_id))
    return True


def deliver_after_commit(delivery_id: str) -> None:
    transactions.on_commit(lambda: publish(delivery_id, DELIVERY_TASK_NAME))


def publish_again(turn_id: str) -> None:
    """From a worker that has just claimed another turn. Eager Celery would run this one first, inside that claim."""
    if not current_app.conf.task_always_eager:
        publish(turn_id)


@Seam
def publish(row_id: str, task_name: str = TASK_NAME) -> bool:
    task: Any = current_app.tasks[task_name]
    if current_app.conf.task_always_eager:
        task.apply([row_id])
        return True
    queue = settings.QUEUE if task_name == TASK_NAME else settings.LISTENER_QUEUE or settings.QUEUE
    route = {"queue": queue} if queue else {}
    try:
        timeout = current_app.conf.get("broker_pool_acquire_timeout")  # a setting only since Celery 5.7
        with pools.producers[_broker(current_app.pool)].acquire(block=True, timeout=timeout) as producer:
            # Left to itself, kombu would keep a web request waiting while it retried a broker that is down.
            producer.connection.ensure_connection(max_retries=0)
            # One immediate retry replaces a pooled connection that has gone stale.
            policy = {"max_retries": 1, "interval_start": 0, "interval_step": 0, "interval_max": 0}
            task.apply_async([row_id], producer=producer, retry=True, retry_policy=policy, **route)
    except Exception as error:
        logger.warning("The broker did not take %s, so the sweep will send it again: %r", row_id, error)
        return False
    return True


@lru_cache(8)
def _broker(pool: Any) -> Any:
    broker = pool.connection
    if broker.transport.driver_type != "redis":
        return broker
    # Its sockets have no timeout by default, so a server that has gone silent would hold a request for ever.
    return broker.clone(transport_options={"socket_timeout": 2, "socket_connect_timeout": 2} | broker.transport_options)
