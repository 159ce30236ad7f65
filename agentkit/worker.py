"""What every Celery worker does besides tasks: it sweeps, and it tells its turns when it is shutting down."""

import gc
import logging
import math
import mmap
import os
import random
import threading
import time
from contextlib import suppress
from typing import Any

import celery
from celery import bootsteps, signals
from celery.concurrency import get_implementation
from django.core import checks
from django.db import Error, connections
from django.utils.module_loading import import_string

from agentkit.conf import settings
from agentkit.engine.dispatch import TASK_NAME
from agentkit.engine.sweep import Sweep
from agentkit.sql import database, pools
from agentkit.streaming.bus import publisher

logger = logging.getLogger(__name__)

# The longest that a hint, or a child's exit, is held up.
PATIENCE = 10
# A read from Redis stays open for up to a second after its consumer is cancelled, and takes whatever arrives.
LAST_READ = 1.5

# Memory that forked children share with their parent. A prefork child gets no signal of a shutdown.
_shared = memoryview(bytearray(32)).cast("d")
_STOPPING, _NEXT_SWEEP, _LISTENS_UNTIL, _IN_OUTAGE = range(4)
_sweepers: dict[int, "_Sweeper"] = {}


def is_stopping() -> bool:
    return bool(_shared[_STOPPING])


@signals.worker_init.connect
def _on_init(sender: Any, **_: Any) -> None:
    global _shared
    _shared = memoryview(mmap.mmap(-1, _shared.nbytes)).cast("d")
    pool = get_implementation(sender.pool_cls).__module__
    # A solo worker can't stop listening while it runs a task, and it exits straight afterwards.
    if "solo" not in pool:
        sender.app.steps["consumer"].add(_Listening)
    # A prefork parent leaves sweeping to its children, so that it has no connection or lock to pass on in a fork.
    if "prefork" in pool:
        _close_pools()  # also here, since with some brokers Celery gives no signal before a fork
    else:
        _keep_pools_between_tasks()
        _start_sweeping()


@signals.worker_before_create_process.connect
def _close_pools(**_: Any) -> None:
    """Start-up code may have opened one. Before Celery 5.6, children would inherit it and share its sockets."""
    for connection in connections.all():
        if pools.is_pooled(connection) and hasattr(connection, "close_pool"):
            connection.close()
            connection.close_pool()


def _keep_pools_between_tasks() -> None:
    """Celery 5.6.0 alone closes the whole pool around every task, even while other threads are waiting on it."""

    def close_connections(_: object) -> None:
        with suppress(Error):
            connections.close_all()

    if celery.__version__ == "5.6.0":
        import_string("celery.fixups.django.DjangoWorkerFixup")._close_database = close_connections


@signals.worker_ready.connect
def _report_misconfiguration(**_: Any) -> None:
    """Celery runs Django's checks, but shows nothing that they find. A misspelt setting would pass unseen."""
    for message in checks.run_checks(tags=["agentkit"]):
        if message.is_serious() and not message.is_silenced():
            logger.error("%s", message)


@signals.worker_ready.connect
def _freeze_start_up_objects(**_: Any) -> None:
    """A full garbage collection stops every stream. Most of its time would go on modules, which are never freed."""
    gc.collect()
    gc.freeze()


@signals.worker_shutting_down.connect
def _on_shutting_down(**_: Any) -> None:
    _shared[_STOPPING] = 1


class _Listening(bootsteps.StartStopStep):
    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, parent: Any) -> None:
        _shared[_LISTENS_UNTIL] = math.inf

    def stop(self, parent: Any) -> None:
        _shared[_LISTENS_UNTIL] = min(_shared[_LISTENS_UNTIL], time.monotonic() + LAST_READ)


@signals.before_task_publish.connect
def _hold_hint_while_listening(sender: str, **_: Any) -> None:
    """Or a stopping worker could receive the turn that it has unclaimed, and sit on it until its last task ends."""
    if sender == TASK_NAME and is_stopping():
        give_up_at = time.monotonic() + PATIENCE
        while time.monotonic() < min(_shared[_LISTENS_UNTIL], give_up_at):
            time.sleep(0.05)


@signals.worker_process_init.connect
def _start_sweeping(**_: Any) -> None:
    if os.getpid() not in _sweepers:
        sweeper = _sweepers[os.getpid()] = _Sweeper()
        sweeper.start()


@signals.worker_shutdown.connect
@signals.worker_process_shutdown.connect
def _stop_sweeping(**_: Any) -> None:
    if sweeper := _sweepers.pop(os.getpid(), None):
        sweeper.leaving.set()
        sweeper.join(PATIENCE)


@signals.worker_process_shutdown.connect
def _finish_publishing(**_: Any) -> None:
    publisher.finish()  # a prefork child runs no atexit functions


class _Sweeper(threading.Thread):
    """A thread rather than a task, so that it goes on while every slot is busy."""

    def __init__(self) -> None:
        super().__init__(name="agentkit-sweeper", daemon=True)
        self.leaving = threading.Event()

    def run(self) -> None:
        # Busy slots may have emptied a pool, and prefork closes it around every task.
        for connection in connections.all():
            pools.bypass(connection)
        is_last = False
        while not is_last:
            # It looks once more as it leaves: where children are replaced often, none may outlive its first wait.
            is_last = self.leaving.wait(random.uniform(0.5, 1) * _longest_nap())
            # Siblings share one schedule. If two see it at once, both sweep, which is safe.
            if not is_stopping() and time.monotonic() >= _shared[_NEXT_SWEEP]:
                _sweep()


def _longest_nap() -> float:
    return min(settings.SWEEP_INTERVAL / 4, 1)


def _sweep() -> None:
    # Early by a nap, so that no timer is late by more than the interval.
    _shared[_NEXT_SWEEP] = time.monotonic() + settings.SWEEP_INTERVAL - _longest_nap()
    try:
        if _shared[_IN_OUTAGE]:
            # Every heartbeat is late now. Live workers get time to catch up, counted from the database's return.
            database.connection().ensure_connection()
            _shared[_NEXT_SWEEP] = time.monotonic() + 2 * settings.HEARTBEAT_INTERVAL
            _shared[_IN_OUTAGE] = 0
        else:
            Sweep().run()
    except Exception as error:
        logger.warning("The sweep failed, and will be tried again: %r", error)
        _shared[_IN_OUTAGE] = 1
    finally:
        connections.close_all()
