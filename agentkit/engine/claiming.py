"""Claiming one pending turn, within its tenant's limit. A turn that can't be made ready to run is failed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum, auto
from functools import partial
from typing import TypeVar

from django.db import Error, OperationalError

from agentkit import logs
from agentkit.conf import PLATFORM, TenantSettings, settings
from agentkit.definitions import registry
from agentkit.definitions.agents import Agent
from agentkit.engine import tenant_settings, turn_context
from agentkit.engine.crashes import CRASHES, problem_of
from agentkit.engine.locks import locked_turn
from agentkit.engine.runner.claim import Claim
from agentkit.engine.runner.model_step import ModelDirector
from agentkit.engine.runner.run import DirectedAgent, TurnRun, current_run
from agentkit.engine.tenant_settings import LookupFailed
from agentkit.engine.transitions import executions, lines, running_limit, turns
from agentkit.models import Turn
from agentkit.sql import transactions
from agentkit.sql.retries import retrying

T = TypeVar("T")

_claiming_for: ContextVar[tuple[str, ...]] = ContextVar("agentkit_claiming_for", default=())


class Miss(Enum):
    """Why a turn was not claimed."""

    DELETED = auto()
    GONE = auto()  # it is no longer pending
    SETTLED = auto()  # it has been failed, or parked for a newer worker
    LOCKED = auto()  # someone has its conversation locked
    TENANT_LOCKED = auto()  # another worker is counting its tenant's turns
    TENANT_FULL = auto()


class BuildingFailed(OperationalError):
    """The project's code met a database error as it built an agent. That is tried again, but not for ever."""


def claim_unless_it_has_line(turn_id: str, *, joins_line: bool) -> TurnRun | Turn | Miss:
    """All that a project without tenants needs, in one transaction. Any other turn is returned as it was seen."""

    def attempt() -> TurnRun | Turn | Miss:
        with locked_turn(turn_id) as turn:
            if turn is None:
                return Miss.DELETED
            if turn.line is None and not lines.has_line(turn):
                return _claim_locked(turn, PLATFORM)
            if joins_line and turn.is_claimable:
                lines.join(turn)
            return turn

    return _failing_on_error(turn_id, attempt)


def claim_for_tenant(seen: Turn, *, skip_locked: bool) -> TurnRun | Miss:
    if not seen.is_claimable:  # so the project's code isn't asked about it
        return _failing_on_error(seen.pk, partial(_leave_line, seen.pk))
    try:
        tenant = tenant_settings.look_up(seen)
    except LookupFailed as error:
        retrying(partial(_fail_unclaimed, seen.pk, error, tenant_settings.detail_of(error)))
        return Miss.SETTLED
    return _failing_on_error(seen.pk, partial(_claim_within_limit, seen, tenant, skip_locked))


def _claim_within_limit(seen: Turn, tenant: TenantSettings, skip_locked: bool) -> TurnRun | Miss:
    name = seen.conversation.tenant
    limit = tenant.max_running_turns
    if not name or limit is None or seen.conversation.is_replay or _runs_in_place_of_caller(name):
        if limit is None and name and settings.TENANT_SETTINGS:
            running_limit.lift(name)
        with locked_turn(seen.pk, skip_locked=skip_locked) as turn:
            return _claim_locked(turn, tenant) if turn else Miss.LOCKED
    with _as_claiming_for(name), transactions.atomic():
        if (row := running_limit.lock(name, limit, skip_locked=skip_locked)) is None:
            return Miss.TENANT_LOCKED
        if not running_limit.take_room(row):
            return Miss.TENANT_FULL
        # It isn't skipped if it is locked, or a later turn would take the room that it has waited for.
        with locked_turn(seen.pk) as turn:
            return _claim_locked(turn, tenant) if turn else Miss.GONE


@contextmanager
def _as_claiming_for(tenant: str) -> Iterator[None]:
    """The receivers of `turn_started` are called as the claim commits, before there is a `current_run`."""
    token = _claiming_for.set((*_claiming_for.get(), tenant))
    try:
        yield
    finally:
        _claiming_for.reset(token)


def _runs_in_place_of_caller(tenant: str) -> bool:
    """A running turn's own code is waiting for this one, on this thread. At the limit, it would wait for ever."""
    caller = current_run.get(None)
    while caller:
        if caller.turn.claim and caller.turn.conversation.tenant == tenant:
            return True
        caller = caller.caller
    return tenant in _claiming_for.get()


def _claim_locked(turn: Turn, tenant: TenantSettings) -> TurnRun | Miss:
    if not turn.is_claimable:
        return Miss.GONE
    host = turn.engine_options.middleware_of
    if host and host not in registry.agents:  # so its requests can't be wrapped here
        turns.await_deploy(turn, "agent", host)
        return Miss.SETTLED
    if (agent := _agent_of(turn)) is None:
        turns.await_deploy(turn, "agent", turn.agent_name)
        return Miss.SETTLED
    has_run = turn.started_at is not None
    seconds_left = turns.claim(turn, agent.budget.seconds)
    director = agent.director if isinstance(agent, DirectedAgent) else ModelDirector()
    run = TurnRun(Claim(turn, seconds_left), agent, director, tenant)
    run.read(turn, has_run=has_run)
    return run


def _leave_line(turn_id: str) -> Miss:
    """A release that knows nothing of lines leaves a turn in one as it claims or cancels it."""
    with locked_turn(turn_id) as turn:
        if turn and not turn.is_claimable:
            lines.leave(turn)
    return Miss.GONE


def _agent_of(turn: Turn) -> Agent | None:
    """One that is built from a stored definition was not checked at start-up, and may run the project's code."""
    definition = turn.engine_options.definition
    if definition is None:
        return registry.agents.get(turn.agent_name)
    try:
        with turn_context.project_code(executions.carried_by(turn).turn if turn.is_side_turn else turn):
            return registry.agent_for(turn.agent_name, definition)
    except Error as error:
        raise BuildingFailed("The turn's agent could not be built.") from error


def _failing_on_error(turn_id: str, attempt: Callable[[], T]) -> T | Miss:
    try:
        return retrying(attempt)
    except Exception as error:
        # A database that lacks a table or a column is being migrated, and the turn can wait for that.
        if isinstance(error, (Error, *CRASHES)) and not isinstance(error, BuildingFailed):
            raise
        # Or it would be sent again for ever.
        retrying(partial(_fail_unclaimed, turn_id, error, report(turn_id, error)))
        return Miss.SETTLED


def _fail_unclaimed(turn_id: str, error: Exception, detail: str) -> None:
    with locked_turn(turn_id) as turn:
        if turn and turn.is_claimable:
            fail(turn, error, detail)


def report(turn_id: str, error: Exception) -> str:
    return logs.report(error, f"Turn {turn_id} failed")


def fail(turn: Turn, error: Exception, detail: str) -> None:
    turns.fail(turn, *problem_of(error), detail)
