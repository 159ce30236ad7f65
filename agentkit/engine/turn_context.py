"""When the project's TURN_CONTEXT is entered.

A context that leaves the database alone, as one that activates a language does, is kept for the whole of a claim.
One that touches a connection is entered around each piece of the project's code, and left again after it. So the
engine never commits inside the project's transaction, and no connection is held while a model is asked.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from copy import copy
from functools import partial
from typing import TypeVar

from django.db import connections
from django.utils import translation

from agentkit import identity
from agentkit.conf import settings
from agentkit.models import Turn
from agentkit.sql import database, django_internals, leases, pools
from agentkit.sql.retries import is_transient, retrying
from agentkit.sql.sessions import SessionState

T = TypeVar("T")


class LeavingFailed(Exception):
    """The project's code had finished, and then its context raised. What it wrote may not have been committed."""


class TurnContext:
    def __init__(self, turn: Turn) -> None:
        self._turn = copy(turn)  # so that the project's code can't reach a worker's cache
        self._turn.conversation = copy(turn.conversation)
        self._states: dict[int, SessionState | None] = {}  # by thread
        self.touches_connections = True  # until it has been seen not to
        self.language = translation.get_language()

    @contextmanager
    def entered(self) -> Iterator[SessionState]:
        thread = threading.get_ident()
        outer = self._states.get(thread)
        if outer and outer.is_entered:
            yield outer
            return
        state = SessionState(partial(identity.turn_context, self._turn), is_plain=not self.touches_connections)
        state.enter()
        self._states[thread] = state
        try:
            yield state
        except BaseException as error:
            state.leave(error)
            raise
        else:
            _leave(state)
        finally:
            self._states[thread] = outer

    def left(self) -> AbstractContextManager[None]:
        state = self._states.get(threading.get_ident())
        return state.left() if state else nullcontext()

    def enter_for_claim(self, claim: ExitStack) -> None:
        with ExitStack() as first:
            state = first.enter_context(self.entered())
            self.touches_connections = state.touches_connections
            self.language = translation.get_language()
            if not self.touches_connections:
                claim.enter_context(first.pop_all())
                return
        claim.enter_context(translation.override(self.language))


def _leave(state: SessionState) -> None:
    try:
        state.leave()
    except Exception as error:
        if not is_transient(error):
            raise LeavingFailed(f"TURN_CONTEXT raised as it was left: {error!r}") from error
        # Otherwise all that the lost connection took with it was the state that was being undone.
        if state.has_transaction or database.connection().in_atomic_block:
            raise


_of_claim: ContextVar[TurnContext | None] = ContextVar("agentkit_turn_context", default=None)
_is_unattended: ContextVar[bool] = ContextVar("agentkit_is_unattended", default=False)


@contextmanager
def unattended() -> Iterator[None]:
    """For a worker or the sweep, which has no caller whose own context the project's code could run in."""
    claim_token = _of_claim.set(None)
    token = _is_unattended.set(True)
    try:
        yield
    finally:
        _is_unattended.reset(token)
        _of_claim.reset(claim_token)


@contextmanager
def for_claim(turn: Turn) -> Iterator[None]:
    if not settings.TURN_CONTEXT:
        yield
        return
    context = TurnContext(turn)
    with ExitStack() as claim:
        claim.callback(_of_claim.reset, _of_claim.set(context))
        retrying(partial(context.enter_for_claim, claim))
        yield


def for_tool_thread() -> AbstractContextManager[object]:
    """A thread may record its tool's result, and end the turn with an error in the turn's language."""
    context = _of_claim.get()
    return translation.override(context.language) if context else nullcontext()


def touches_connections() -> bool:
    context = _of_claim.get()
    return context is not None and context.touches_connections


@contextmanager
def project_code(turn: Turn) -> Iterator[SessionState | None]:
    """Around whatever the project supplies for a turn."""
    context = _of_claim.get()
    if context is None and settings.TURN_CONTEXT and _is_unattended.get():
        context = TurnContext(turn)
    with context.entered() if context else nullcontext() as state:
        yield state


def call_for_verb(turn: Turn, function: Callable[[], T]) -> T:
    """Run the project's validators in a turn's context, for a verb whose caller may be in a context of its own.

    Leaving ours could undo the caller's, as a reset of `search_path` would. So it gets a thread and a connection.
    """
    if not settings.TURN_CONTEXT:
        return function()
    language = translation.get_language()

    def call() -> T:
        with unattended(), translation.override(language), project_code(turn):
            return function()

    def call_on_own_connections() -> T:
        for connection in connections.all():
            pools.bypass(connection)  # callers may hold all of the pool
        try:
            return call()
        finally:
            connections.close_all()

    if not database.allows_another_connection():
        return call()
    with ThreadPoolExecutor(1, "agentkit-validation") as thread:
        return thread.submit(call_on_own_connections).result()


@contextmanager
def project_code_in_transaction(turn: Turn) -> Iterator[None]:
    """Around code whose writes must commit with the engine's. It raises if they no longer can."""
    with project_code(turn) as session:
        yield
        if session:
            session.raise_if_broken()  # it may have a transaction on another database
        # A context's own savepoint would hide this, and the code would seem to have succeeded with no writes.
        connection = database.connection()
        django_internals.raise_if_broken(connection)
        if connection.vendor == "postgresql" and touches_connections():
            django_internals.check_deferred_constraints(connection)  # deferred triggers are the project's code too


@contextmanager
def guarding_commit_hooks(turn: Turn) -> Iterator[None]:
    """An atomic tool's `on_commit` hooks run inside the context, and one that raises stops none of the engine's."""

    def guarded(hook: Callable[[], object]) -> Callable[[], None]:
        def run_hook() -> None:
            with project_code(turn):
                hook()

        return run_hook

    connection = database.connection()
    earlier = django_internals.count_commit_hooks(connection)
    yield
    django_internals.wrap_commit_hooks(connection, guarded, skip=earlier, robust=True)


@contextmanager
def engine_code() -> Iterator[None]:
    """Around a verb that runs or waits for a turn. The project's code may be calling it, from inside its context."""
    context = _of_claim.get()
    with context.left() if context else nullcontext(), leases.suspended():
        if (settings.TURN_CONTEXT or settings.TENANT_RESOLVER) and not _is_unattended.get():
            # The caller's connections are about to go back to the pool, perhaps with its tenant set on them.
            for connection in connections.all(initialized_only=True):
                pools.reset_on_return(connection)
        yield
