"""The steps that run tools. Their tool calls were marked as running by the commit that made the step."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from agentkit.engine import suspensions, turn_context
from agentkit.engine.crashes import CRASHES, ClaimLost
from agentkit.engine.runner.run import EMPTY_STEP, Step, TurnRun
from agentkit.engine.tool_context import conversation_of
from agentkit.engine.tools import invoking
from agentkit.engine.tools.threads import Abandoned, ToolThread
from agentkit.engine.tools.validation import ValidatedCall
from agentkit.engine.transitions import executions, turns
from agentkit.engine.transitions.executions import Result
from agentkit.models import Conversation
from agentkit.sql import database, transactions
from agentkit.sql.leases import Lease
from agentkit.sql.other_threads import pingable
from agentkit.sql.retries import retrying

Results = dict[ValidatedCall, Result]
Commit = Callable[[TurnRun, Step[Any], Any], Step[Any] | None]  # `loop.commit`

_ENDED_OWN_TURN = Result.failure(
    "ended_own_turn",
    "The tool was rolled back, because it cancelled its own turn, or deleted its own conversation or user.",
    detail="An atomic tool commits with its turn's record. Do this in transaction.on_commit, or from another effect.",
)


class ToolStep(Step[Results]):
    """One tool call, or several reads at once."""

    def __init__(self, run: TurnRun, batch: Sequence[ValidatedCall]) -> None:
        self.run = run
        self.batch = batch
        # Read by the commit that is making this step, which saves a transaction.
        self._conversation_rows = {call: transactions.read_last(conversation_of(run.asking_turn)) for call in batch}

    def perform(self) -> Results:
        claim = self.run.claim
        turn = self.run.asking_turn
        invocations = [
            invoking.Invocation(turn, call, self._conversation_rows[call], claim.lost) for call in self.batch
        ]
        needs_threads = len(self.batch) > 1 or self.batch[0].timeout
        with claim.recalling_if_hung([each.lease for each in invocations]):
            if needs_threads and database.is_shared():
                return invoking.run_in_threads(invocations)
            return {each.call: each.run() for each in invocations}

    def record(self, outcome: Results) -> None:
        for call in self.batch:
            _record_result(self.run, call.execution.pk, outcome[call])

    def record_late(self, outcome: Results) -> None:
        for call, result in outcome.items():
            timed_out = result.error and result.error["code"] == "timeout"  # its own thread will leave the note
            if not timed_out:
                retrying(partial(executions.note_late_outcome, call.execution, result))


class AtomicToolStep(Step[Result]):
    """One atomic tool. It is performed inside the transaction that records it, so that both happen or neither does."""

    def __init__(self, run: TurnRun, call: ValidatedCall) -> None:
        self.run = run
        self.call = call
        self._lease = Lease(may_reconnect=False)
        self._conversation_rows: list[Conversation] = []

    def perform(self) -> Result:
        turn = self.run.asking_turn
        with pingable(database.connection()) as ping, turn_context.guarding_commit_hooks(turn):
            self.run.claim.on_beat = ping
            return invoking.invoke_in_transaction(turn, self.call, self._conversation_rows)

    def record(self, outcome: Result) -> None:
        _record_result(self.run, self.call.execution.pk, outcome)

    def perform_in_transaction(self, commit: Commit) -> Step[Any] | None:
        """`perform` and then `commit`, in one transaction. If that is rolled back, a second one records why."""
        try:
            return retrying(partial(self._attempt, commit), only_if=lambda: not self._lease.is_recalled)
        except CRASHES:
            raise
        except ClaimLost:
            # If someone else took the claim, this commit raises as well. If the tool did, the rollback restored it.
            return commit(self.run, self, _ENDED_OWN_TURN)
        except Exception as error:
            return commit(self.run, self, invoking.result_of_error(self.call, error))

    def _attempt(self, commit: Commit) -> Step[Any] | None:
        run = self.run
        run.refresh()
        if not run.running_tool_call(
            self.call.execution.pk
        ):  # the last attempt committed, and only its answer was lost
            return commit(run, EMPTY_STEP, None)
        try:
            with run.claim.recalling_if_hung([self._lease]):
                if self.call.timeout and database.is_shared():
                    return ToolThread(partial(self._transact, commit), self._lease, self.call.timeout).result()
                return self._transact(commit, in_time=lambda: True)
        except BaseException:
            run.is_stale = True
            raise
        finally:
            run.claim.on_beat = None

    def _transact(self, commit: Commit, in_time: Callable[[], bool]) -> Step[Any] | None:
        with self._lease.held(), transactions.atomic(conversation_of(self.run.asking_turn)) as (conversation_rows,):
            self._conversation_rows = conversation_rows
            result = self.perform()
            if not in_time():
                raise Abandoned
            self.run.claim.on_end = None  # the commit may end the claim, and its hooks still need the connection
            transactions.make_no_more_savepoints()  # an error from here on undoes the tool too
            # The fence comes last. Held while the tool ran, it would block the heartbeat and `cancel`.
            return commit(self.run, self, result)


def _record_result(run: TurnRun, execution_id: str, result: Result) -> None:
    call = run.running_tool_call(execution_id)
    if call is None:  # a commit whose acknowledgement was lost has recorded it
        return
    turns.note_progress(run.turn)
    if not suspensions.suspend_on_return(call.execution, result):
        run.finish(call, result)
