"""Running tools, each as its effect requires."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from agentkit import identity, tracing
from agentkit.definitions.context import ToolContext
from agentkit.engine.runner.calls import Call, failure_of
from agentkit.engine.runner.claims import CRASHES, ClaimLost
from agentkit.engine.runner.context import WITH_OWNER, context_for, context_from
from agentkit.engine.runner.heartbeat import pingable
from agentkit.engine.runner.threads import Abandoned, ToolThread
from agentkit.engine.runner.work import Action, Commit, Work, current_execution, nothing
from agentkit.engine.transitions import executions, turns
from agentkit.engine.transitions.executions import Result
from agentkit.models import ToolExecution, db
from agentkit.text import as_text, jsonable

Status = ToolExecution.Status

# Kept under MariaDB's default packet size, even at four bytes a character and escaped.
LONGEST_RESULT = 1_000_000


class UnreadableResult(Exception):
    pass


def prepare(work: Work, batch: Sequence[Call]) -> Action:
    """Called in the transaction that starts the calls. Reading their contexts there saves a transaction a step."""
    if batch[0].execution.effect == "atomic":
        return partial(_run_atomically, work, batch[0])
    readers = {call: _context_reader(work, call) for call in batch}
    return lambda commit: _run(work, {call: read() for call, read in readers.items()}, commit)


def _context_reader(work: Work, call: Call) -> Callable[[], ToolContext]:
    turn, key = work.turn, call.execution.pk
    is_wanted = bool(call.tool and call.tool.takes_context)  # otherwise only its owner is looked at
    if is_wanted and turn.conversation.subject_id:
        context = context_for(turn, key)
        return lambda: context
    return partial(context_from, db.read_last(WITH_OWNER(turn.conversation_id)), turn, key, subject=is_wanted)


def _run(work: Work, contexts: Mapping[Call, ToolContext], commit: Commit) -> Action | None:
    """Run tools outside any transaction, then record what they did."""
    batch = list(contexts)
    if db.is_shared() and (len(batch) > 1 or _timeout(batch[0])):
        threads = [
            ToolThread(work.turn, partial(_run_in_thread, call, contexts[call]), _timeout(call)) for call in batch
        ]
        results = [_await(call, thread) for call, thread in zip(batch, threads, strict=True)]
    else:
        results = [_run_plainly(call, contexts[call]) for call in batch]
    try:
        return commit(partial(_record, work, batch, results))
    except ClaimLost:
        for call, result in zip(batch, results, strict=True):
            if (result.error or {}).get("code") != "timeout":
                db.persist(partial(executions.note_late_outcome, call.execution, result))
        raise


def _run_atomically(work: Work, call: Call, commit: Commit) -> Action | None:
    """Run a tool in the transaction that records its result, so that both happen or neither does."""

    def transact(in_time: Callable[[], bool]) -> Action | None:
        with db.atomic():
            with pingable() as work.claim.on_beat:
                result = invoke(call, context_for(work.turn, call.execution.pk))
            if not in_time():
                raise Abandoned
            # The fence comes last. Held while the tool ran, it would block the heartbeat and `cancel`.
            return commit(partial(_record, work, [call], [result]))

    def attempt() -> Action | None:
        work.refresh()
        if not work.open_call(call.execution.pk):  # the last attempt committed, and only its answer was lost
            return commit(nothing)
        try:
            if _timeout(call) and db.is_shared():
                return ToolThread(work.turn, transact, _timeout(call)).result()
            return transact(lambda: True)
        except BaseException:
            work.is_stale = True
            raise
        finally:
            work.claim.on_beat = None

    try:
        return db.persist(attempt)
    except (ClaimLost, *CRASHES):
        raise
    except Exception as error:
        return commit(partial(_record, work, [call], [_failure(call, error)]))


def _run_plainly(call: Call, context: ToolContext) -> Result:
    db.release()
    try:
        if call.execution.effect == "external":
            return invoke(call, context)
        return db.persist(lambda: invoke(call, context))
    except (ClaimLost, *CRASHES):
        raise
    except Exception as error:
        if call.execution.effect in executions.LASTING and db.is_transient(error):
            # It lost its database part of the way through, perhaps after its effect.
            return Result.unknown("interrupted", "The tool was interrupted", detail=_failure(call, error).detail)
        return _failure(call, error)


def _run_in_thread(call: Call, context: ToolContext, in_time: Callable[[], bool]) -> Result:
    result = _run_plainly(call, context)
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
        value = call.tool.invoke(context, call.arguments)
    finally:
        current_execution.reset(token)
    try:
        data = jsonable(value)
        text = as_text(data)
    except (ValueError, TypeError, RecursionError) as error:
        raise UnreadableResult(f"Its result, a {type(value).__name__}, can't be stored as JSON: {error}") from error
    return Result(Status.COMPLETED, data if len(text) <= LONGEST_RESULT else f"{text[:LONGEST_RESULT]} [cut]")


def _failure(call: Call, error: Exception) -> Result:
    is_lasting = call.execution.effect in executions.LASTING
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


def _record(work: Work, batch: Sequence[Call], results: Sequence[Result]) -> None:
    for ran, result in zip(batch, results, strict=True):
        if call := work.open_call(ran.execution.pk):
            work.finish(call, result)
            turns.note_progress(work.turn)
            if call.tool and call.tool.terminal and result.status == Status.COMPLETED:
                executions.close(work.turn)
                turns.complete(work.turn, as_text(result.value), result.value)
