"""Waiting for a turn, and running one in this process."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agentkit.definitions.agents import Agent
from agentkit.engine import dispatch, turn_context
from agentkit.engine.advance import advance
from agentkit.engine.sweep import Sweep
from agentkit.engine.verbs.conversations import start
from agentkit.engine.verbs.sending import send
from agentkit.exceptions import InTransaction, InvalidInput
from agentkit.models import AgentGroup, Conversation, Turn
from agentkit.models.turn import ENDED
from agentkit.sql import pools, transactions
from agentkit.sql.prepared import Prepared
from agentkit.sql.retries import retrying

_OF_CONVERSATION = ("owner", "subject", "tenant", "title", "metadata")
_ENDED = Prepared(Turn, lambda pk: Turn.objects.filter(pk=pk, status__in=ENDED))
_LOOK = Prepared(Turn, lambda pk: Turn.objects.filter(pk=pk).with_needs_person())


def wait_for(turn: Turn, timeout: float | None = 30) -> Turn:
    """The turn, read again, once it has ended or waits for a decision or an answer. Or after `timeout` seconds."""
    with outside_transactions("wait_for"):
        for pause in pauses(timeout):
            time.sleep(pause)
            turn, is_settled = look_at(turn.pk)
            if is_settled:
                break
            pools.release()
    return turn


def run(target: Agent | AgentGroup | str | Conversation, input: str, **options: Any) -> Turn:
    """Send a turn and drive it here, with no broker.

    It takes the options of `send`. For a new conversation, it also takes those of `start` that `send` doesn't have.
    """
    of_conversation = {name: options.pop(name) for name in _OF_CONVERSATION if name in options}
    if isinstance(target, Conversation) and of_conversation:
        raise InvalidInput(f"The conversation has already begun, so it takes no {', '.join(of_conversation)}.")
    with outside_transactions("run"):
        with transactions.all_or_nothing():
            conversation = target if isinstance(target, Conversation) else start(target, **of_conversation)
            with dispatch.driving_here(conversation.pk, math.inf):
                turn = send(conversation, input, **options)
        return finish(turn)


def finish(turn: Turn) -> Turn:
    """Drive a turn, and those that it waits for, until it has ended or waits for a decision or an answer."""
    with dispatch.driving_here(turn.conversation_id, turn.sequence):
        idle = pauses(None)
        if turn.active and turn.status == Turn.Status.PENDING:
            advance(turn.pk)
            for ended in retrying(_ENDED(turn.pk).fetch):  # usual, and far cheaper than the look below
                return ended
        while True:
            turn, is_settled = look_at(turn.pk)
            if is_settled:
                return turn
            own = Turn.objects.filter(conversation=turn.conversation_id, sequence__lte=turn.sequence).active()
            ahead = own | Turn.objects.filter(root_turn__in=own).active()
            pending = ahead.claimable().order_by("created_at").first()
            if pending and advance(pending.pk):
                idle = pauses(None)
                continue
            # It is waiting for a time, running elsewhere, or held back by its tenant's running turns.
            # No worker may be there to sweep any of them.
            in_its_way = (
                Turn.objects.claimed().filter(conversation__tenant=pending.conversation.tenant) if pending else ahead
            )
            sweep = Sweep()
            for stuck in sweep.candidates().filter(pk__in=in_its_way).exclude(status=Turn.Status.PENDING):
                sweep.sweep_one(stuck.pk)
            pools.release()
            time.sleep(next(idle))


def look_at(turn_id: str) -> tuple[Turn, bool]:
    """A turn, and whether it has ended or stands behind a tool call that waits for a decision or an answer."""
    for turn in retrying(_LOOK(turn_id).fetch):
        return turn, turn.has_ended or bool(turn.needs_person)
    raise Turn.DoesNotExist(f"Turn {turn_id} has been deleted.")


def pauses(timeout: float | None) -> Iterator[float]:
    """How long to sleep before each look: not at all, then briefly, then up to a quarter of a second."""
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    pause = 0.005
    yield 0
    while (left := deadline - time.monotonic()) > 0:
        yield min(pause, left)
        pause = min(pause * 1.5, 0.25)


@contextmanager
def outside_transactions(verb: str) -> Iterator[None]:
    """A tool that calls the verb steps out of its TURN_CONTEXT meanwhile. Any other transaction is refused."""
    with turn_context.engine_code():
        refuse_in_transaction(verb)
        yield


def refuse_in_transaction(verb: str) -> None:
    if transactions.in_callers_transaction():
        raise InTransaction(
            f"agentkit.{verb}() can't be called inside a transaction, where no worker sees the turn and its record "
            "could roll back. Call it after the commit. Under ATOMIC_REQUESTS, mark the view with "
            "@transaction.non_atomic_requests."
        )
