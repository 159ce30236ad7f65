"""A `Wait` begins when its tool returns it, and ends with one answer, at its timeout, or with its turn."""

from datetime import timedelta
from typing import Any

from agentkit.engine.transitions import executions, turns
from agentkit.engine.transitions.executions import Result, Status
from agentkit.models import Decision, ToolExecution


def begin(execution: ToolExecution, wait: dict[str, Any]) -> None:
    """`wait` is from `results.read_wait`."""
    execution.write(
        status=Status.WAITING,
        wait=wait["terms"],
        wait_by=wait["by"],
        wait_expires_at=execution.turn_in_charge.conversation.locked_at + timedelta(seconds=wait["seconds"]),
    )
    # Keeping an answer changes no turn, so the worker's copy may lack one.
    execution.early_answer = ToolExecution.objects.values_list("early_answer", flat=True).get(pk=execution.pk)
    executions.record_wait(execution, "started")


def keep_early_answer(execution: ToolExecution, result: Result) -> None:
    """Its tool is still running, so what the answer must fit is not yet known."""
    execution.write(early_answer={"result": result.value, "error": result.error})


def drop_early_answer(execution: ToolExecution, why: str) -> None:
    execution.write(early_answer=None, error_detail=why)


def answer(execution: ToolExecution, result: Result, by: Any) -> None:
    executions.finish(execution, result)
    if by is not None:
        Decision.answer_to(execution, by).insert()
    if execution.wait_terms.is_terminal and not result.error:
        turns.complete_with_result(execution.turn, result.value)
    else:
        turns.wake(execution.turn_in_charge)
