"""Calling a tool's function, and turning whatever happens into a `Result`."""

import inspect
import threading
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial

from agentkit import identity, tracing
from agentkit.definitions.context import ToolContext
from agentkit.definitions.tool_output import ToolOutput
from agentkit.definitions.waits import Wait
from agentkit.engine import turn_context
from agentkit.engine.crashes import CRASHES, ClaimLost, is_crash
from agentkit.engine.tool_context import context_from
from agentkit.engine.tools import event_loop, outputs, results
from agentkit.engine.tools.threads import Abandoned, ToolThread
from agentkit.engine.tools.validation import ValidatedCall, failure_of
from agentkit.engine.transitions import executions
from agentkit.engine.transitions.executions import Result
from agentkit.exceptions import ToolError
from agentkit.models import Conversation, ToolExecution, Turn
from agentkit.models.tool_execution import LASTING
from agentkit.seams import Seam
from agentkit.sql import pools
from agentkit.sql.leases import Lease
from agentkit.sql.retries import is_transient, retrying
from agentkit.text import as_text

Status = ToolExecution.Status

_TOO_LATE = Result.failure("cancelled", "The tool did not run, because it was given up on before it could begin.")

# The id of the tool execution whose function is running.
current_execution: ContextVar[str] = ContextVar("agentkit_execution")


class UnreadableResult(Exception):
    pass


def invoke_in_transaction(
    turn: Turn, call: ValidatedCall, conversation_rows: list[Conversation], *, is_preview: bool = False
) -> Result:
    """For an atomic tool. If it raises, so does this, so that its writes are rolled back."""
    with turn_context.project_code_in_transaction(turn):
        context = _context_for(turn, call, conversation_rows)
        # Traces and tests count the runs of a tool, and a preview is none.
        return _invoke_if_allowed(call, context) if is_preview else invoke(call, context)


class Invocation:
    """One run of a tool that is not atomic, outside any transaction of the engine's."""

    def __init__(
        self, turn: Turn, call: ValidatedCall, conversation_rows: list[Conversation], claim_lost: threading.Event
    ) -> None:
        self.call = call
        self.lease = Lease(may_reconnect=True)
        self._turn = turn
        self._conversation_rows = conversation_rows
        self._claim_lost = claim_lost
        self._has_begun = False

    def run(self) -> Result:
        try:
            with self.lease.held():
                return retrying(self._attempt, only_if=self._may_repeat)
        except (ClaimLost, *CRASHES):
            raise
        except Exception as error:
            failure = result_of_error(self.call, error)
            if self._has_begun and self.call.execution.effect in LASTING:
                # It lost its database or its context part of the way through, perhaps after its effect.
                return Result.unknown("interrupted", "The tool was interrupted", detail=failure.detail)
            return failure

    def _attempt(self) -> Result:
        call = self.call
        with turn_context.project_code(self._turn) as session:
            context = _context_for(self._turn, call, self._conversation_rows)
            # It may have queued for a connection for a long time.
            if not self._has_begun and (self.lease.is_recalled or self._claim_lost.is_set()):
                return _TOO_LATE
            if not (session and session.holds_connection):
                pools.release()
            self._has_begun = True
            try:
                result = invoke(call, context)
            except Exception as error:
                if is_crash(error):
                    raise
                # Caught inside the context, so that its transaction keeps what the tool wrote before it raised.
                return result_of_error(call, error)
            if session and call.execution.effect in LASTING:
                session.raise_if_broken()
            return result

    def _may_repeat(self) -> bool:
        may_have_had_effect = self._has_begun and self.call.execution.effect == "external"
        return not (self.lease.is_recalled or may_have_had_effect)


def run_in_threads(invocations: list[Invocation]) -> dict[ValidatedCall, Result]:
    """All at once, each until its timeout."""
    threads = {
        each.call: ToolThread(partial(_run_in_thread, each), each.lease, each.call.timeout) for each in invocations
    }
    # So that none keeps its connection past its own timeout.
    soonest_first = sorted(threads, key=lambda call: threads[call].deadline)
    try:
        return {call: _wait_for(call, threads[call]) for call in soonest_first}
    finally:
        for thread in threads.values():
            thread.abandon()  # after a crash, nobody is left to time it


def _run_in_thread(invocation: Invocation, in_time: Callable[[], bool]) -> Result:
    result = invocation.run()
    if not in_time():
        executions.note_late_outcome(invocation.call.execution, result)
    return result


def _wait_for(call: ValidatedCall, thread: ToolThread[Result]) -> Result:
    try:
        return thread.result()
    except Abandoned as error:
        return result_of_error(call, error)


def _context_for(turn: Turn, call: ValidatedCall, conversation_rows: list[Conversation]) -> ToolContext:
    is_wanted = bool(call.tool and call.tool.takes_context)  # otherwise only its owner is looked at
    return context_from(conversation_rows, turn, call.execution.pk, subject=is_wanted)


@Seam
def invoke(call: ValidatedCall, context: ToolContext) -> Result:
    execution = call.execution
    attributes = {"tool.name": execution.tool_name, "tool.call.id": execution.pk, "tool.type": "function"}
    with tracing.span("execute_tool", execution.tool_name, attributes) as span:
        result = _invoke_if_allowed(call, context)
        if result.error:
            span.fail(result.error["code"])
        if span.wants_content and not execution.private:
            span.set({"tool.call.arguments": as_text(execution.arguments), "tool.call.result": as_text(result.value)})
        return result


def _invoke_if_allowed(call: ValidatedCall, context: ToolContext) -> Result:
    assert call.tool
    if context.conversation.owner_id is not None and not identity.is_active(context.user):
        return Result.failure("owner_inactive", "The user's account is not active.", status=Status.DENIED)
    if call.tool.permission and not identity.has_permission(context.user, call.tool.permission, context.tenant):
        return Result.failure("permission_denied", "The user may not use this tool.", status=Status.DENIED)
    token = current_execution.set(call.execution.pk)
    try:
        with event_loop.shared():
            return _read_returned(call, call.tool.invoke(context, call.arguments))
    finally:
        current_execution.reset(token)


def _read_returned(call: ValidatedCall, value: object) -> Result:
    # A coroutine that may have an effect is never cancelled: it is left to finish, and staff then see its outcome.
    seconds = None if call.execution.effect in LASTING else call.timeout
    while inspect.isawaitable(value):
        value = event_loop.complete(value, seconds)
    try:
        if isinstance(value, Wait):
            return Result(Status.WAITING, results.read_wait(value, is_terminal=bool(call.tool and call.tool.terminal)))
        if isinstance(value, ToolOutput):
            return outputs.read(value, seconds)
        return Result(Status.COMPLETED, results.read(value, seconds))
    except (ClaimLost, Abandoned, ToolError, *CRASHES):  # a generator runs, and so raises, only as it is read
        raise
    except Exception as error:
        if is_transient(error) and call.execution.effect != "external":
            raise  # the others are run again
        how = "" if isinstance(value, ToolOutput) else " as JSON"
        raise UnreadableResult(f"Its result, a {type(value).__name__}, can't be stored{how}: {error}") from error


def result_of_error(call: ValidatedCall, error: Exception) -> Result:
    is_lasting = call.execution.effect in LASTING
    if isinstance(error, Abandoned):
        why = f"The tool did not finish within {call.timeout} seconds"
        return Result.unknown("timeout", why) if is_lasting else Result.failure("timeout", f"{why}.")
    result = failure_of(call.execution, error)
    if isinstance(error, UnreadableResult) and is_lasting:
        message = "The tool ran, but its result could not be read. Do not repeat it."
        return Result.failure("unreadable_result", message, detail=result.detail)
    return result
