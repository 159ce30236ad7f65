"""Running tools, each as its effect requires."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from agentkit import identity, tracing
from agentkit.definitions.context import ToolContext
from agentkit.engine import turn_context
from agentkit.engine.runner import event_loop, results
from agentkit.engine.runner.calls import Call, failure_of
from agentkit.engine.runner.claims import CRASHES, ClaimLost, is_crash
from agentkit.engine.runner.context import context_from, conversation_of
from agentkit.engine.runner.heartbeat import pingable
from agentkit.engine.runner.threads import Abandoned, ToolThread, recalling_if_hung
from agentkit.engine.runner.work import Action, Commit, Work, current_execution, nothing
from agentkit.engine.transitions import executions, turns
from agentkit.engine.transitions.executions import Result
from agentkit.exceptions import ToolError
from agentkit.models import Conversation, ToolExecution, Turn, db
from agentkit.models.tool_execution import LASTING
from agentkit.sql import pools
from agentkit.sql.leases import Lease
from agentkit.text import as_text

Status = ToolExecution.Status

_ENDED_OWN_TURN = Result.failure(
    "ended_own_turn",
    "The tool was rolled back, because it cancelled its own turn, or deleted its own conversation or user.",
    detail="An atomic tool commits with its turn's record. Do this in transaction.on_commit, or from another effect.",
)
_TOO_LATE = Result.failure("cancelled", "The tool did not run, because it was given up on before it could begin.")


class UnreadableResult(Exception):
    pass


def prepare(work: Work, batch: Sequence[Call]) -> Action:
    """Called in the transaction that starts the calls. Reading their contexts there saves a transaction a step."""
    if batch[0].execution.effect == "atomic":
        return partial(_run_atomically, work, batch[0])
    return partial(_run, work, batch, {call: db.read_last(conversation_of(work.turn)) for call in batch})


def _run(work: Work, batch: Sequence[Call], found: dict[Call, list[Conversation]], commit: Commit) -> Action | None:
    """Run tools outside any transaction of the engine's, then record what they did."""
    leases = {call: Lease(may_reconnect=True) for call in batch}
    runs = {call: partial(_run_plainly, work, call, found[call], leases[call]) for call in batch}
    with recalling_if_hung(work.claim, list(leases.values())):
        if db.is_shared() and (len(batch) > 1 or _timeout(batch[0])):
            outcomes = _run_in_threads(runs, leases)
        else:
            outcomes = {call: runs[call]() for call in batch}
    try:
        return commit(partial(_record, work, batch, [outcomes[call] for call in batch]))
    except ClaimLost:
        for call, result in outcomes.items():
            if (result.error or {}).get("code") != "timeout":
                db.persist(partial(executions.note_late_outcome, call.execution, result))
        raise


def _run_atomically(work: Work, call: Call, commit: Commit) -> Action | None:
    """Run a tool in the transaction that records its result, so that both happen or neither does."""
    lease = Lease(may_reconnect=False)

    def transact(in_time: Callable[[], bool]) -> Action | None:
        with lease.held(), db.atomic(conversation_of(work.turn)) as (found,):
            with pingable() as work.claim.on_beat, turn_context.guarding_commit_hooks(work.turn):
                result = _invoke_in_transaction(work.turn, call, found)
            if not in_time():
                raise Abandoned
            work.claim.on_end = None  # the commit may end the claim, and its hooks still need the connection
            # The fence comes last. Held while the tool ran, it would block the heartbeat and `cancel`.
            return commit(partial(_record, work, [call], [result]))

    def attempt() -> Action | None:
        work.refresh()
        if not work.open_call(call.execution.pk):  # the last attempt committed, and only its answer was lost
            return commit(nothing)
        try:
            with recalling_if_hung(work.claim, [lease]):
                if _timeout(call) and db.is_shared():
                    return ToolThread(transact, lease, _timeout(call)).result()
                return transact(lambda: True)
        except BaseException:
            work.is_stale = True
            raise
        finally:
            work.claim.on_beat = None

    try:
        return db.persist(attempt, only_if=lambda: not lease.is_recalled)
    except CRASHES:
        raise
    except ClaimLost:
        # If someone else took the claim, this commit raises as well. If the tool did, the rollback has restored it.
        return commit(partial(_record, work, [call], [_ENDED_OWN_TURN]))
    except Exception as error:
        return commit(partial(_record, work, [call], [_failure(call, error)]))


def _invoke_in_transaction(turn: Turn, call: Call, found: list[Conversation]) -> Result:
    with turn_context.project_code(turn) as state:
        result = invoke(call, _context_for(turn, call, found))
        if state:
            state.raise_if_broken()  # it may have a transaction on another database
        # A context's own savepoint would hide this, and the tool would seem to have succeeded with no writes.
        connection = db.connection()
        connection.validate_no_broken_transaction()
        if connection.vendor == "postgresql" and turn_context.touches_connections():
            connection.check_constraints()  # deferred triggers are the project's code too
        return result


def _run_plainly(work: Work, call: Call, found: list[Conversation], lease: Lease) -> Result:
    turn, has_begun = work.turn, False

    def attempt() -> Result:
        nonlocal has_begun
        with turn_context.project_code(turn) as state:
            context = _context_for(turn, call, found)
            # It may have queued for a connection for a long time.
            if not has_begun and (lease.is_recalled or work.claim.lost.is_set()):
                return _TOO_LATE
            if not (state and state.holds_connection):
                pools.release()
            has_begun = True
            try:
                result = invoke(call, context)
            except Exception as error:
                if is_crash(error):
                    raise
                # Caught inside the context, so that its transaction keeps what the tool wrote before it raised.
                return _failure(call, error)
            if state and call.execution.effect in LASTING:
                state.raise_if_broken()
            return result

    def may_repeat() -> bool:
        return not lease.is_recalled and not (has_begun and call.execution.effect == "external")

    try:
        with lease.held():
            return db.persist(attempt, only_if=may_repeat)
    except (ClaimLost, *CRASHES):
        raise
    except Exception as error:
        if has_begun and call.execution.effect in LASTING:
            # It lost its database or its context part of the way through, perhaps after its effect.
            return Result.unknown("interrupted", "The tool was interrupted", detail=_failure(call, error).detail)
        return _failure(call, error)


def _context_for(turn: Turn, call: Call, found: list[Conversation]) -> ToolContext:
    is_wanted = bool(call.tool and call.tool.takes_context)  # otherwise only its owner is looked at
    return context_from(found, turn, call.execution.pk, subject=is_wanted)


def _run_in_threads(runs: Mapping[Call, Callable[[], Result]], leases: dict[Call, Lease]) -> dict[Call, Result]:
    threads = {
        call: ToolThread(partial(_run_in_thread, call, run), leases[call], _timeout(call)) for call, run in runs.items()
    }
    try:
        # The one that is due first, so that none keeps its connection past its own timeout.
        return {call: _await(call, threads[call]) for call in sorted(threads, key=lambda call: threads[call].deadline)}
    finally:
        for thread in threads.values():
            thread.abandon()  # after a crash, nobody is left to time it


def _run_in_thread(call: Call, run: Callable[[], Result], in_time: Callable[[], bool]) -> Result:
    result = run()
    if not in_time():
        executions.note_late_outcome(call.execution, result)
    return result


def _await(call: Call, thread: ToolThread[Result]) -> Result:
    try:
        return thread.result()
    except Abandoned as error:
        return _failure(call, error)


def invoke(call: Call, context: ToolContext) -> Result:
    execution = call.execution
    attributes = {"tool.name": execution.tool_name, "tool.call.id": execution.pk, "tool.type": "function"}
    with tracing.span("execute_tool", execution.tool_name, attributes) as span:
        result = _invoke_if_allowed(call, context)
        if result.error:
            span.fail(result.error["code"])
        if span.wants_content and not execution.private:
            span.set({"tool.call.arguments": as_text(execution.arguments), "tool.call.result": as_text(result.value)})
        return result


def _invoke_if_allowed(call: Call, context: ToolContext) -> Result:
    assert call.tool
    if context.conversation.owner_id is not None and not identity.is_active(context.user):
        return Result.failure("owner_inactive", "The user's account is not active.", status=Status.DENIED)
    if call.tool.permission and not identity.has_permission(context.user, call.tool.permission, context.tenant):
        return Result.failure("permission_denied", "The user may not use this tool.", status=Status.DENIED)
    token = current_execution.set(call.execution.pk)
    try:
        with event_loop.shared():
            return Result(Status.COMPLETED, _read(call, call.tool.invoke(context, call.arguments)))
    finally:
        current_execution.reset(token)


def _read(call: Call, value: object) -> Any:
    # A coroutine that may have an effect is never cancelled: it is left to finish, and staff then see its outcome.
    seconds = None if call.execution.effect in LASTING else _timeout(call)
    while inspect.isawaitable(value):
        value = event_loop.complete(value, seconds)
    try:
        return results.read(value, seconds)
    except (ClaimLost, Abandoned, ToolError, *CRASHES):  # a generator runs, and so raises, only as it is read
        raise
    except Exception as error:
        if db.is_transient(error) and call.execution.effect != "external":
            raise  # the others are run again
        raise UnreadableResult(f"Its result, a {type(value).__name__}, can't be stored as JSON: {error}") from error


def _failure(call: Call, error: Exception) -> Result:
    is_lasting = call.execution.effect in LASTING
    if isinstance(error, Abandoned):
        why = f"The tool did not finish within {_timeout(call)} seconds"
        return Result.unknown("timeout", why) if is_lasting else Result.failure("timeout", f"{why}.")
    result = failure_of(call.execution, error)
    if isinstance(error, UnreadableResult) and is_lasting:
        message = "The tool ran, but its result could not be read. Do not repeat it."
        return Result.failure("unreadable_result", message, detail=result.detail)
    return result


def _timeout(call: Call) -> float | None:
    return call.tool.timeout if call.tool else None


def _record(work: Work, batch: Sequence[Call], outcomes: Sequence[Result]) -> None:
    for ran, result in zip(batch, outcomes, strict=True):
        if call := work.open_call(ran.execution.pk):
            work.finish(call, result)
            if call.tool and call.tool.is_read_whole and not result.error:
                work.history[-1].keep_whole()
            turns.note_progress(work.turn)
            if call.tool and call.tool.terminal and result.status == Status.COMPLETED:
                executions.close(work.turn)
                turns.complete(work.turn, as_text(result.value), result.value)
