"""The agent loop. Starting, resuming after an approval and recovering from a crash are all this code."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial

from django.db import Error
from django.utils.translation import gettext

from agentkit import identity, logs, tracing
from agentkit.conf import settings
from agentkit.definitions import registry
from agentkit.definitions.agents import Directed
from agentkit.engine.locks import locked_turn
from agentkit.engine.runner import asking, tools
from agentkit.engine.runner.claims import CRASHES, Claim, ClaimLost
from agentkit.engine.runner.heartbeat import heartbeat
from agentkit.engine.runner.work import Action, Outcome, Work, again, current_work, nothing
from agentkit.engine.transitions import turns
from agentkit.exceptions import ConfigurationError
from agentkit.models import Turn, db
from agentkit.models.batch import Outdated

logger = logging.getLogger(__name__)


def drive(work: Work) -> None:
    action = commit(work, nothing)
    while action is not None:
        work.actions_done += 1
        action = action(partial(commit, work))


def commit(work: Work, outcome: Outcome) -> Action | None:
    """One transaction records the last action and begins the next, so a step costs two commits."""

    def attempt(*, trusting_cache: bool) -> Action | None:
        with work.transaction(trusting_cache=trusting_cache):
            outcome()
            return next_action(work) if work.turn.status == Turn.Status.RUNNING else None

    # Usually nobody else has touched the turn. A director runs the project's code, which is asked only once.
    if not (db.connection().in_atomic_block or isinstance(work.agent, Directed)):
        with suppress(Outdated):
            return db.persist(partial(attempt, trusting_cache=True))
    return db.persist(partial(attempt, trusting_cache=False))


def next_action(work: Work) -> Action | None:
    """Calls without a result are run. Otherwise the model is asked. None means that the claim has ended."""
    tools.screen(work)
    if work.claim.seconds_left <= 0:
        message = gettext("The turn used up its {seconds} seconds.").format(seconds=work.agent.budget.seconds)
        turns.fail(work.turn, "budget_seconds", message)
    elif work.actions_done and (reason := work.should_yield()):
        turns.hand_back(work.turn, reason)
    elif work.calls:
        return tools.begin(work)
    elif isinstance(work.agent, Directed):
        work.agent.direct(work)
        return again if work.turn.status == Turn.Status.RUNNING else None
    else:
        return asking.begin(work)
    return None


def advance(turn_id: str, is_stopping: Callable[[], bool] = lambda: False) -> None:
    """Claim a turn, if it is there to be claimed, and drive it until it ends, waits or is handed back."""
    slice_ends = time.monotonic() + settings.TIME_SLICE

    def should_yield() -> str | None:
        return "shutdown" if is_stopping() else "time_slice" if time.monotonic() >= slice_ends else None

    if not (work := db.persist(lambda: _claim(turn_id, should_yield))):
        return
    turn = copy(work.turn)  # for the project's TURN_CONTEXT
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
