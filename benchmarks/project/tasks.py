"""Tasks to compare agentkit's with, and one that reports from inside a worker."""

import json
import threading
import time
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import httpx
import redis
from celery import current_task, shared_task
from django.conf import settings
from django.db import connection
from django.db.backends.signals import connection_created
from django.dispatch import receiver

from benchmarks.project.models import Note

# Each thread has its own wrapper. The value says whether that thread runs tasks.
_wrappers: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()
_TLS = httpx.create_ssl_context()  # slow to make


@receiver(connection_created)
def _remember(connection: Any, **_: Any) -> None:
    if connection not in _wrappers:
        _wrappers[connection] = bool(current_task)


@shared_task(name="bare", ignore_result=True)
def bare() -> None:
    _answer(time.monotonic())


@shared_task(name="bare_turn", ignore_result=True)
def bare_turn(script: str, calls: int) -> None:
    """The least that a durable turn can do: its requests, with a row committed before and after each."""
    url = f"{settings.AGENTKIT['PROVIDERS']['local']['BASE_URL']}/chat/completions"
    for _ in range(calls):
        Note.objects.create(text="asking")
        connection.close()
        reply = _client(threading.get_ident()).post(url, json={"messages": [{"role": "user", "content": script}]})
        Note.objects.create(text=reply.raise_for_status().json()["choices"][0]["message"]["content"])


@cache
def _client(thread: int) -> httpx.Client:
    return httpx.Client(verify=_TLS, timeout=60, trust_env=False)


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
