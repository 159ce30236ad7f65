"""What a worker does with a delivery's id: claim it, call its listener, and record how that went."""

import inspect
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from django.db import Error, connections

from agentkit import logs
from agentkit.conf import settings
from agentkit.definitions.listeners import Listener, listening_to
from agentkit.engine import turn_context
from agentkit.engine.tools import event_loop
from agentkit.engine.transitions import deliveries
from agentkit.exceptions import ConfigurationError
from agentkit.models import Delivery, ToolExecution, Turn
from agentkit.sql import database, pools, transactions
from agentkit.sql.locking import for_update
from agentkit.sql.retries import discard_if_broken, retrying

logger = logging.getLogger(__name__)

# After this many seconds an idempotent listener is taken to have hung, and is run again.
LONGEST_ATTEMPT = 600


def deliver(delivery_id: str) -> None:
    with turn_context.engine_code(), turn_context.unattended():
        if (delivery := retrying(partial(_claim, delivery_id))) is None:
            return
        token = logs.turn_id.set(delivery.turn_id)
        try:
            _attempt(delivery)
        except Exception as error:
            detail = logs.report(error, f"Listener {delivery.listener!r} raised, in delivery {delivery.pk}")
            discard_if_broken()
            retrying(partial(_fail, delivery, detail))
        finally:
            logs.turn_id.reset(token)


def _claim(delivery_id: str) -> Delivery | None:
    with transactions.atomic():
        delivery = for_update(Delivery.objects.due().filter(pk=delivery_id), skip_locked=True).first()
        if delivery is None:
            return None
        if delivery.status == Delivery.Status.RUNNING and not deliveries.has_attempts_left(delivery):
            _fail(delivery, "Its worker was lost, or the listener did not return.")
            return None
        deliveries.claim(delivery)
        return delivery


def _fail(delivery: Delivery, detail: str) -> None:
    if deliveries.has_attempts_left(delivery):
        deliveries.back_off(delivery, detail)
    else:
        deliveries.give_up(delivery, detail)
        logger.error("Delivery %s to %r has failed %d times", delivery.pk, delivery.listener, delivery.attempts)


def _attempt(delivery: Delivery) -> None:
    if (row := _reported_row(delivery)) is None:
        return  # its conversation has been deleted, and the delivery with it
    turn = row if isinstance(row, Turn) else row.turn
    listener = _listener_of(delivery, turn)
    with turn_context.for_claim(turn):
        if listener.effect == "atomic":
            _call_in_transaction(listener, delivery, row, turn)
        else:
            with _renewing(delivery), turn_context.project_code(turn), event_loop.shared():
                if inspect.isawaitable(returned := listener.call(row, delivery.pk)):
                    event_loop.complete(returned, None)
    if listener.effect != "atomic":
        retrying(partial(deliveries.complete, delivery))


def _call_in_transaction(listener: Listener, delivery: Delivery, row: Turn | ToolExecution, turn: Turn) -> None:
    """The delivery's row goes in the commit of the listener's writes. Until then its lock keeps other workers out."""
    with transactions.atomic():
        if not for_update(Delivery.objects.filter(pk=delivery.pk)).exists():
            return
        deliveries.complete(delivery)
        with turn_context.guarding_commit_hooks(turn), turn_context.project_code_in_transaction(turn):
            listener.call(row, delivery.pk)


def _reported_row(delivery: Delivery) -> Turn | ToolExecution | None:
    row: Turn | ToolExecution | None
    if delivery.execution_id:
        row = ToolExecution.objects.select_related("turn__conversation").filter(pk=delivery.execution_id).first()
    else:
        row = Turn.objects.select_related("conversation").filter(pk=delivery.turn_id).first()
    if row:
        vars(row).update(delivery.reported)
    return row


def _listener_of(delivery: Delivery, turn: Turn) -> Listener:
    for listener in listening_to(delivery.signal, turn.agent_name):
        if listener.name == delivery.listener:
            return listener
    raise ConfigurationError(
        f"This worker has no listener to {delivery.signal} named {delivery.listener!r}. Restart it with the code that "
        "defines one. If it was moved or renamed, give it its old name with @listen(name=...)."
    )


@contextmanager
def _renewing(delivery: Delivery) -> Iterator[None]:
    """So that a slow listener isn't run a second time while its worker is alive."""
    has_returned = threading.Event()
    stop_at = time.monotonic() + LONGEST_ATTEMPT

    def renew() -> None:
        while not has_returned.wait(settings.HEARTBEAT_INTERVAL) and time.monotonic() < stop_at:
            pools.bypass(database.connection())  # busy slots may have emptied the pool
            with suppress(Error):  # at worst it is run again
                deliveries.renew(delivery)
            connections.close_all()

    if database.is_shared():
        threading.Thread(target=renew, name="agentkit-delivery", daemon=True).start()
    try:
        yield
    finally:
        has_returned.set()
