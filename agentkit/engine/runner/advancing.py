"""What a worker does with a turn's id: claim the turn, drive the loop, and answer for whatever goes wrong."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from django.db import Error, OperationalError
from django.utils.translation import gettext

from agentkit import logs, tracing
from agentkit.conf import settings
from agentkit.definitions import registry
from agentkit.definitions.agents import Agent
from agentkit.engine import turn_context
from agentkit.engine.locks import locked_turn
from agentkit.engine.runner.claims import CRASHES, Claim, ClaimLost, is_crash
from agentkit.engine.runner.heartbeat import heartbeat
from agentkit.engine.runner.loop import drive
from agentkit.engine.runner.work import Work, current_work
from agentkit.engine.transitions import turns
from agentkit.exceptions import ConfigurationError
from agentkit.models import Turn, db

logger = logging.getLogger(__name__)


class BuildingFailed(OperationalError):
    """The project's code met a database error as it built an agent. That is tried again, but not for ever."""


def advance(turn_id: str, is_stopping: Callable[[], bool] = lambda: False) -> None:
    """Claim a turn, if it is there to be claimed, and drive it until it ends, waits or is handed back."""
    slice_ends = time.monotonic() + settings.TIME_SLICE

    def should_yield() -> str | None:
        return "shutdown" if is_stopping() else "time_slice" if time.monotonic() >= slice_ends else None

    with turn_context.engine_code(), turn_context.unattended():
        if work := _claim_or_fail(turn_id, should_yield):
            _work_on(work)


def _work_on(work: Work) -> None:
    turn = work.turn
    attributes = {"agent.name": turn.agent_name, "conversation.id": turn.conversation_id, "request.model": turn.model}
    with (
        heartbeat.covering(work.claim),
        _as_current(work),
        tracing.span("invoke_agent", turn.agent_name, attributes, parent=turn.options.get("trace")) as span,
    ):
        try:
            if code := _drive_or_fail(work):
                span.fail(code)
        except ClaimLost:
            logger.info("Turn %s was taken from this worker", turn.pk)


def _drive_or_fail(work: Work) -> str | None:
    """Returns the turn's error code, if it has one by now."""
    try:
        with turn_context.for_claim(work.turn):
            db.persist(work.interpret)
            drive(work)
    except Exception as error:
        if is_crash(error):
            raise  # left alone, the turn is taken over as after any crash
        db.persist(partial(_fail_claimed, work.claim, error, _report(work.claim.turn_id, error)))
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


def _claim_or_fail(turn_id: str, should_yield: Callable[[], str | None]) -> Work | None:
    try:
        return db.persist(partial(_claim, turn_id, should_yield))
    except Exception as error:
        # A database that lacks a table or a column is being migrated, and the turn can wait for that.
        if isinstance(error, (Error, *CRASHES)) and not isinstance(error, BuildingFailed):
            raise
        # Or it would be sent again for ever.
        db.persist(partial(_fail_unclaimed, turn_id, error, _report(turn_id, error)))
        return None


def _claim(turn_id: str, should_yield: Callable[[], str | None]) -> Work | None:
    with locked_turn(turn_id) as turn:
        if turn is None or not _is_claimable(turn):
            return None
        if (agent := _agent_of(turn)) is None:
            turns.await_deploy(turn, "agent", turn.agent_name)
            return None
        has_run = turn.started_at is not None
        work = Work(Claim(turn, turns.claim(turn, agent.budget.seconds)), agent, should_yield)
        work.read(turn, has_run=has_run)
        return work


def _is_claimable(turn: Turn) -> bool:
    return turn.status == Turn.Status.PENDING and bool(turn.active)


def _agent_of(turn: Turn) -> Agent | None:
    """One that is built from a stored definition was not checked at start-up, and may run the project's code."""
    if "definition" not in turn.options:
        return registry.agent_for(turn.agent_name, turn.options)
    try:
        with turn_context.project_code(turn):
            return registry.agent_for(turn.agent_name, turn.options)
    except Error as error:
        raise BuildingFailed("The turn's agent could not be built.") from error


def _report(turn_id: str, error: Exception) -> str:
    return logs.report(error, f"Turn {turn_id} failed")


def _fail_unclaimed(turn_id: str, error: Exception, detail: str) -> None:
    with locked_turn(turn_id) as turn:
        if turn and _is_claimable(turn):
            _fail(turn, error, detail)


def _fail_claimed(claim: Claim, error: Exception, detail: str) -> None:
    with claim.fence() as conversation:
        _fail(conversation.turns.get(pk=claim.turn_id), error, detail)


def _fail(turn: Turn, error: Exception, detail: str) -> None:
    if isinstance(error, ConfigurationError):
        turns.fail(turn, ConfigurationError.code, str(error), detail)
    else:
        turns.fail(turn, "internal_error", gettext("Something went wrong while running the turn."), detail)
