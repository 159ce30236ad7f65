"""Tasks that report from inside a worker, through a list in Redis."""

import json
import time
from typing import Any
from weakref import WeakKeyDictionary

import redis
from celery import current_task, shared_task
from django.conf import settings
from django.db import connection
from django.db.backends.signals import connection_created
from django.dispatch import receiver

# Each thread has its own wrapper. The value says whether that thread runs tasks.
_wrappers: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()


@receiver(connection_created)
def _remember(connection: Any, **_: Any) -> None:
    if connection not in _wrappers:
        _wrappers[connection] = bool(current_task)


@shared_task(name="bare", ignore_result=True)
def bare() -> None:
    _answer(time.monotonic())


@shared_task(name="held_connections", ignore_result=True)
def held_connections() -> None:
    """How many of this process's other threads have a connection in hand."""
    connection.ensure_connection()
    held = [runs_tasks for wrapper, runs_tasks in list(_wrappers.items()) if wrapper.connection is not None]
    held.remove(True)  # this task's own, which also shows that a held one is seen
    _answer({"tasks": held.count(True), "background": held.count(False)})


def _answer(value: object) -> None:
    with redis.Redis.from_url(settings.CELERY_BROKER_URL) as client:
        client.rpush(f"{settings.CELERY_TASK_DEFAULT_QUEUE}:answers", json.dumps(value))
