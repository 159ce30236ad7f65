"""What every Celery worker does besides tasks: it sweeps, and it tells its turns when it is shutting down."""

import logging
import mmap
import os
import random
import threading
import time
from typing import Any

from celery import signals
from celery.concurrency import get_implementation
from django.db import connections

from agentkit.conf import settings
from agentkit.engine.sweep import Sweep

logger = logging.getLogger(__name__)

# Memory that forked children share with their parent. A prefork child gets no signal of a shutdown.
_shared = memoryview(bytearray(16)).cast("d")
_STOPPING, _NEXT_SWEEP = 0, 1
_sweepers: dict[int, threading.Event] = {}


def is_stopping() -> bool:
    return bool(_shared[_STOPPING])


@signals.worker_init.connect
def _on_init(sender: Any, **_: Any) -> None:
    global _shared
    _shared = memoryview(mmap.mmap(-1, 16)).cast("d")
    # A prefork parent leaves sweeping to its children, so that it has no connection or lock to pass on in a fork.
    if "prefork" not in get_implementation(sender.pool_cls).__module__:
        _start_sweeping()


@signals.worker_shutting_down.connect
def _on_shutting_down(**_: Any) -> None:
    _shared[_STOPPING] = 1


@signals.worker_shutdown.connect
def _on_shutdown(**_: Any) -> None:
    if stop := _sweepers.pop(os.getpid(), None):
        stop.set()


@signals.worker_process_init.connect
def _start_sweeping(**_: Any) -> None:
    """In a thread rather than a task, so that it goes on while every slot is busy."""
    if os.getpid() not in _sweepers:
        stop = _sweepers[os.getpid()] = threading.Event()
        threading.Thread(target=_sweep_until, args=[stop], name="agentkit-sweeper", daemon=True).start()


def _sweep_until(stop: threading.Event) -> None:
    while not stop.wait(random.uniform(0.5, 1) * min(settings.SWEEP_INTERVAL / 4, 1)) and not is_stopping():
        # Siblings share one schedule. If two see it at once, both sweep, which is safe.
        if time.monotonic() < _shared[_NEXT_SWEEP]:
            continue
        _shared[_NEXT_SWEEP] = time.monotonic() + settings.SWEEP_INTERVAL
        try:
            Sweep().run()
        except Exception as error:
            logger.warning("The sweep failed, and will be tried again: %r", error)
            # After an outage every heartbeat is late. Live workers get time to catch up first.
            _shared[_NEXT_SWEEP] = time.monotonic() + max(settings.SWEEP_INTERVAL, 2 * settings.HEARTBEAT_INTERVAL)
        finally:
            connections.close_all()
