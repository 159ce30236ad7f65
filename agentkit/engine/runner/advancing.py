"""What a worker does with a turn's id: claim the turn, drive the loop, and answer for whatever goes wrong."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial

from django.db import Error
from django.utils.translation import gettext

from agentkit import identity, logs, tracing
from agentkit.conf import settings
from agentkit.definitions import registry
from agentkit.engine.locks import locked_turn
from agentkit.engine.runner.claims import CRASHES, Claim, ClaimLost
from agentkit.engine.runner.heartbeat import heartbeat
from agentkit.engine.runner.loop import drive
from agentkit.engine.runner.work import Work, current_work
from agentkit.engine.transitions import turns
from agentkit.exceptions import ConfigurationError
from agentkit.models import Turn, db

logger = logging.getLogger(__name__)


def advance(turn_id: str, is_stopping: Callable[[], bool] = lambda: False) -> None:
    """Claim a turn, if it is there to be claimed, and drive it until it ends, waits or is handed back."""
    slice_ends = time.monotonic() + settings.TIME_SLICE

    def should_yield() -> str | None:
        return "shutdown" if is_stopping() else "time_slice" if time.monotonic() >= slice_ends else None

    if not (work := db.persist(lambda: _claim(turn_id, should_yield))):
        return
    turn = copy(work.turn)  # for the project's TURN_CONTEXT, which must not reach the cache
    turn.conversation = copy(turn.conversation)
    attributes = {"agent.name": turn.agent_name, "conversation.id": turn.conversation_id, "request.model": turn.model}
    with (
        heartbeat.covering(work.claim),
        _as_current(work),
        tracing.span("invoke_agent", turn.agent_name, attributes, parent=turn.options.get("trace")) as span,
    ):
        try:
            if code := _drive_or_fail(work, turn):
                span.fail(code)
        except ClaimLost:
            logger.info("Turn %s was taken from this worker", turn_id)


def _drive_or_fail(work: Work, turn: Turn) -> str | None:
    """Returns the turn's error code, if it has one by now."""
    try:
        with identity.turn_context(turn):
            db.persist(work.interpret)
            drive(work)
    except Exception as error:
        # Left alone, the turn is taken over as after any crash.
        if db.is_transient(error) or isinstance(error, (ClaimLost, *CRASHES)):
            raise
        db.persist(partial(_fail_claimed, work.claim, error, _report(turn, error)))
        return type(error).__name__
    return work.turn.error["code"] if work.turn.error else None


@contextmanager
def _as_current(work: Work) -> Iterator[None]:
    work_token, turn_token = current_work.set(work), logs.turn_id.set(work.claim.turn_id)
    try:
        yield
    finally:
        current_work.reset(work_token)
        logs.turn_id.reset(turn_token)


def _claim(turn_id: str, should_yield: Callable[[], str | None]) -> Work | None:
    with locked_turn(turn_id) as turn:
        if turn is None or turn.status != Turn.Status.PENDING or not turn.active:
            return None
        try:
            agent = registry.agent_for(turn.agent_name, turn.options)
        except ConfigurationError as error:  # built from a stored definition, so not checked at start-up
            turns.fail(turn, error.code, str(error))
            return None
        if agent is None:
            turns.await_deploy(turn, "agent", turn.agent_name)
            return None
        has_run = turn.started_at is not None
        work = Work(Claim(turn, turns.claim(turn, agent.budget.seconds)), agent, should_yield)
        try:
            work.read(turn, has_run=has_run)
        except Exception as error:
            if isinstance(error, (Error, *CRASHES)):
                raise
            _fail(turn, error, _report(turn, error))  # or it would be sent again for ever
            return None
        return work


def _report(turn: Turn, error: Exception) -> str:
    return logs.report(error, f"Turn {turn.pk} failed")


def _fail_claimed(claim: Claim, error: Exception, detail: str) -> None:
    with claim.fence() as conversation:
        _fail(conversation.turns.get(pk=claim.turn_id), error, detail)


def _fail(turn: Turn, error: Exception, detail: str) -> None:
    if isinstance(error, ConfigurationError):
        turns.fail(turn, ConfigurationError.code, str(error), detail)
    else:
        turns.fail(turn, "internal_error", gettext("Something went wrong while running the turn."), detail)
