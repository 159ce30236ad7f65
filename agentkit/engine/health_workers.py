"""Asking over the broker whether any worker reads the queue that turns are sent to."""

import atexit
import logging
import threading
from collections import defaultdict, deque
from typing import Any, TypedDict

from celery import current_app

from agentkit import ids
from agentkit.conf import settings
from agentkit.engine.dispatch import TASK_NAME

logger = logging.getLogger(__name__)

# Seconds for the broker to take the connection, and then for a worker to reply.
PATIENCE = 1


class Workers(TypedDict):
    """Each is None where it can't be known."""

    alive: bool | None
    broker_reachable: bool | None
    queue: str | None


def ask(*, is_one_at_work: bool) -> Workers:
    """A worker that is known to be at work need not reply, and with the solo pool it can't."""
    alive: bool | None = is_one_at_work or None
    if current_app.conf.task_always_eager:
        return {"alive": None, "broker_reachable": None, "queue": None}
    try:
        question = _Question(needs_reply=not is_one_at_work)
    except Exception as error:  # the same would stop every hint
        logger.warning("Celery's broker or routes are not set up properly: %r", error)
        return {"alive": alive, "broker_reachable": False, "queue": None}
    try:
        question.start()
    except RuntimeError:  # the process is ending, and metrics are being collected for the last time
        return {"alive": alive, "broker_reachable": None, "queue": question.queue}

    if question.has_tried.wait(PATIENCE) and question.is_put:
        question.is_settled.wait(PATIENCE)
        if question.is_reachable:
            alive = question.has_reader
    return {"alive": alive, "broker_reachable": question.is_reachable, "queue": question.queue}


class _Question(threading.Thread):
    """A thread, since kombu can't be made to give up on every broker that has gone silent.

    It listens on after the first reply. Redis would keep for ever a reply that came as the listener left.
    """

    def __init__(self, *, needs_reply: bool) -> None:
        super().__init__(name="agentkit-health", daemon=True)
        app: Any = current_app
        self.queue = _queue_of_turns(app)
        self._broker = _own_connection(app)
        self._mailbox = app.control.mailbox(self._broker)
        # Celery's own producers have no timeouts, and replies that came too late would pile up in its mailbox.
        self._mailbox.producer_pool = None
        self._mailbox.unclaimed = defaultdict(deque)
        self.is_put = bool(needs_reply and self.queue and _can_reply(app, self._broker))
        self.is_reachable = False
        self.has_reader = False
        self.has_tried = threading.Event()
        self.is_settled = threading.Event()

    def run(self) -> None:
        try:
            with self._broker as broker:
                broker.ensure_connection(max_retries=max(len(broker.alt) - 1, 0), interval_start=0, interval_step=0)
                self.is_reachable = True
                self.has_tried.set()
                if self.is_put:
                    # What `inspect().active_queues()` sends.
                    self._mailbox.multi_call("active_queues", timeout=PATIENCE, callback=self._on_reply)
        except Exception as error:
            logger.warning("The broker could not be asked for workers: %r", error)
            self.is_reachable = self.has_reader
        finally:
            self.has_tried.set()
            self.is_settled.set()

    def _on_reply(self, reply: dict[str, Any]) -> None:
        for queues in reply.values():
            if isinstance(queues, list) and any(queue["name"] == self.queue for queue in queues):
                self.has_reader = True
                self.is_settled.set()


def _queue_of_turns(app: Any) -> str | None:
    """None if a route names only an exchange."""
    named = settings.QUEUE or getattr(app.tasks[TASK_NAME], "queue", None)
    queue = app.amqp.router.route({"queue": named} if named else {}, TASK_NAME, [ids.new_id("turn")]).get("queue")
    return queue.name if queue else None


def _own_connection(app: Any) -> Any:
    broker = app.connection_for_write(connect_timeout=PATIENCE)
    timeouts = {"redis": ("socket_timeout", "socket_connect_timeout"), "amqp": ("read_timeout", "write_timeout")}
    options = dict.fromkeys(timeouts.get(broker.transport.driver_type, ()), 2 * PATIENCE)
    return broker.clone(transport_options=broker.transport_options | options)


def _can_reply(app: Any, broker: Any) -> bool:
    is_shared = broker.transport.driver_type != "memory"
    return bool(is_shared and app.conf.worker_enable_remote_control and broker.supports_exchange_type("fanout"))


@atexit.register
def _finish_listening() -> None:
    """Or each run of `agent_health` would leave its queue for replies behind."""
    for thread in threading.enumerate():
        if isinstance(thread, _Question):
            thread.join(2 * PATIENCE)
