"""A tool call whose tool returned a `Wait`. The verb `resolve` ends it."""

from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from agentkit.definitions.waits import read_answer
from agentkit.engine.crashes import is_crash
from agentkit.engine.suspensions.base import Suspension
from agentkit.engine.tools.validation import ValidatedCall
from agentkit.engine.transitions import waits
from agentkit.engine.transitions.executions import Result, Status
from agentkit.engine.turn_context import project_code
from agentkit.logs import report
from agentkit.models import ToolExecution, Turn
from agentkit.sql.retries import retrying

if TYPE_CHECKING:
    from agentkit.engine.runner.claim import Claim

_EXPIRED = Result.failure("wait_expired", "The tool ran, but the answer that it waited for did not come in time.")


class AwaitingAnswer(Suspension):
    waits_for = "wait"
    is_under_way = True

    def holds(self, execution: ToolExecution) -> bool:
        return execution.is_waiting

    def deadline(self, execution: ToolExecution) -> datetime | None:
        return execution.wait_expires_at

    def result_at_deadline(self, execution: ToolExecution) -> Result:
        on_timeout = execution.wait_terms.on_timeout
        # Its detail may say why an early answer was dropped, which staff will want to know.
        return (
            replace(_EXPIRED, detail=execution.error_detail)
            if on_timeout is None
            else Result(Status.COMPLETED, on_timeout)
        )

    def suspend_on_return(self, execution: ToolExecution, result: Result) -> bool:
        if result.status == Status.WAITING:
            waits.begin(execution, result.value)
        return execution.is_waiting

    # An answer that came while the tool was running is checked now. That runs the project's validators.

    def needs_preparing(self, turn: Turn, call: ValidatedCall) -> bool:
        return call.execution.is_waiting and call.execution.early_answer is not None

    def prepare(self, call: ValidatedCall, claim: "Claim") -> Result | str:
        """The result, or why the answer doesn't fit."""
        try:
            return retrying(partial(_read_early_answer, call.execution))
        except Exception as error:
            if is_crash(error):
                raise
            return report(error, f"The early answer to execution {call.execution.pk} was dropped")

    def result_once_prepared(self, call: ValidatedCall, preparation: Result | str) -> Result | None:
        is_dropped = isinstance(preparation, str)
        waits.drop_early_answer(call.execution, f"An early answer was dropped.\n{preparation}" if is_dropped else "")
        return None if isinstance(preparation, str) else preparation


def _read_early_answer(execution: ToolExecution) -> Result:
    answer = execution.early_answer
    if answer["error"]:
        return Result(Status.FAILED, error=answer["error"])
    terms = execution.wait_terms
    with project_code(execution.turn):
        return Result(Status.COMPLETED, read_answer(answer["result"], terms.schema, terms.type_name))
