"""What a worker does with a turn's id: claim the turn, drive the loop, and answer for whatever goes wrong."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from agentkit import logs, tracing
from agentkit.engine import claiming, current_replay, fair_share, file_moving, turn_context
from agentkit.engine.claiming import Miss
from agentkit.engine.crashes import ClaimLost, is_crash
from agentkit.engine.runner.claim import Claim
from agentkit.engine.runner.heartbeat import heartbeat
from agentkit.engine.runner.loop import drive
from agentkit.engine.runner.run import TurnRun, current_run
from agentkit.models import Turn
from agentkit.sql.retries import retrying

logger = logging.getLogger(__name__)


def follow_hint(turn_id: str, is_stopping: Callable[[], bool]) -> None:
    """Advance the turn that a hint names or, where there are tenants, the one that is next by a fair share."""
    with turn_context.engine_code(), turn_context.unattended():
        if run := fair_share.claim_next(turn_id, is_stopping):
            run.is_stopping = is_stopping
            _run_claimed(run)


def advance(turn_id: str) -> bool:
    """Claim this very turn, and drive it until it ends, waits or is unclaimed. False if its tenant is at its limit."""
    with turn_context.engine_code(), turn_context.unattended():
        found = claiming.claim_unless_it_has_line(turn_id, joins_line=False)
        outcome = claiming.claim_for_tenant(found, skip_locked=False) if isinstance(found, Turn) else found
        if isinstance(outcome, TurnRun):
            _run_claimed(outcome)
        elif outcome is Miss.TENANT_FULL and isinstance(found, Turn) and found.line is None:
            # Or workers would give all the room that there is to the turns in the line.
            claiming.claim_unless_it_has_line(turn_id, joins_line=True)
        return outcome is not Miss.TENANT_FULL


def _run_claimed(run: TurnRun) -> None:
    turn = run.turn
    attributes = {"agent.name": turn.agent_name, "conversation.id": turn.conversation_id, "request.model": turn.model}
    with (
        heartbeat.covering(run.claim),
        _as_current(run),
        tracing.span("invoke_agent", turn.agent_name, attributes, parent=turn.engine_options.trace) as span,
    ):
        try:
            if code := _drive_or_fail(run):
                span.fail(code)
        except ClaimLost:
            logger.info("Turn %s was taken from this worker", turn.pk)
        span.set_model(run.own_model)  # which may have been chosen since
    if run.has_tool_files:
        file_moving.move_files_of(run.asking_turn.pk)


def _drive_or_fail(run: TurnRun) -> str | None:
    """Returns the turn's error code, if it has one by now."""
    try:
        with turn_context.for_claim(run.asking_turn):
            retrying(run.interpret)
            try:
                drive(run)
            finally:
                run.files.clear()  # now, since the garbage collector may be a long time coming
    except Exception as error:
        if is_crash(error):
            raise  # left alone, the turn is recovered as after any crash
        retrying(partial(_fail_claimed, run.claim, error, claiming.report(run.claim.turn_id, error)))
        return type(error).__name__
    return run.turn.error["code"] if run.turn.error else None


@contextmanager
def _as_current(run: TurnRun) -> Iterator[None]:
    run_token = current_run.set(run)
    turn_token = logs.turn_id.set(run.claim.turn_id)
    replay_token = current_replay.result_id.set(run.turn.conversation.replay_id)
    try:
        yield
    finally:
        current_run.reset(run_token)
        logs.turn_id.reset(turn_token)
        current_replay.result_id.reset(replay_token)


def _fail_claimed(claim: Claim, error: Exception, detail: str) -> None:
    with claim.fence() as conversation:
        claiming.fail(conversation.turns.get(pk=claim.turn_id), error, detail)
