"""Answering a tool call that waits. `_objection` and `answerable_by` state one rule twice: keep them so."""

from functools import partial
from typing import Any

from django.db.models import Q
from django.utils.translation import gettext

from agentkit import identity
from agentkit.definitions.waits import CLIENT, OWNER, read_answer
from agentkit.engine.locks import locked_execution
from agentkit.engine.tools.results import LONGEST_RESULT
from agentkit.engine.transitions import waits
from agentkit.engine.transitions.executions import LONGEST_ERROR, Result, Status
from agentkit.engine.turn_context import call_for_verb
from agentkit.engine.verbs import inputs
from agentkit.exceptions import Conflict, InvalidInput, NotAllowed, ToolError, shorten
from agentkit.models import ToolExecution
from agentkit.models.tool_execution import ToolExecutionQuerySet
from agentkit.text import as_text, clean, dumps, jsonable


def resolve(execution: ToolExecution | str, result: Any = None, *, error: str = "", by: Any = None) -> ToolExecution:
    """Give a tool call that waits its result, or an error. The first answer wins.

    `by` is the person who answers. Without it, the answer is the project's own.
    """
    given = _as_result(result, error)
    seen = _find(execution)
    while True:
        if by is not None and seen.wait is not None and (objection := _objection(by, seen)):
            raise NotAllowed(objection)
        # Before the lock is taken, since it may run the project's validators.
        checked = _checked(given, seen) if seen.is_waiting else given
        with locked_execution(seen) as locked:
            if locked.wait == seen.wait:
                _apply(locked, checked, by)
                return locked
        seen = locked  # its tool has returned meanwhile


def _apply(execution: ToolExecution, result: Result, by: Any) -> None:
    is_running = execution.started_at and execution.status in (Status.RUNNING, Status.PENDING)  # pending after a crash
    if ToolExecution.objects.awaiting_answer().filter(pk=execution.pk).exists():
        waits.answer(execution, result, by)
    elif execution.early_answer is not None and execution.is_open:
        # The first may yet prove not to fit, so the sender of this one must not give up.
        message = gettext(
            "This call has had an answer that can't be checked until its tool returns. Try again shortly."
        )
        raise Conflict(message, code="answer_unchecked")
    elif is_running and by is None and not execution.is_delegated:
        waits.keep_early_answer(execution, result)
    elif execution.is_waiting or (execution.error or {}).get("code") == "wait_expired":
        raise Conflict(gettext("This call's wait has expired."))
    else:
        message = gettext("This call is not waiting for an answer: it is {status}.")
        raise Conflict(message.format(status=execution.get_status_display()))


def _find(execution: object) -> ToolExecution:
    pk = execution.pk if isinstance(execution, ToolExecution) else execution
    if not isinstance(pk, str):
        raise InvalidInput(f"resolve() takes a ToolExecution or its id, not {shorten(repr(pk))}.", field="execution")
    found = ToolExecution.objects.select_related("turn__conversation").filter(pk=clean(pk)).first()
    if found is None:
        why = "It may have been deleted." if pk.startswith("tool_") else "The id of one begins with 'tool_'."
        raise ToolExecution.DoesNotExist(f"There is no tool execution {shorten(pk)!r}. {why}")
    return found


def _as_result(result: object, error: object) -> Result:
    if message := inputs.text(error, "error", LONGEST_ERROR):
        if result is not None:
            raise InvalidInput(gettext("Give a result or an error, and not both."), field="error")
        return Result.failure(ToolError.code, message)
    try:
        data = jsonable(result)
    except ValueError as problem:
        message = gettext("The result must be JSON data, but {error}.")
        raise InvalidInput(message.format(error=problem), field="result") from problem
    inputs.text(as_text(data), "result", LONGEST_RESULT)
    return Result(Status.COMPLETED, data)


def _checked(given: Result, execution: ToolExecution) -> Result:
    if given.error:
        return given
    terms = execution.wait_terms
    try:
        read = partial(read_answer, given.value, terms.schema, terms.type_name)
        return Result(Status.COMPLETED, call_for_verb(execution.turn, read) if terms.type_name else read())
    except ValueError as error:
        message = gettext("The result {result} is not what this call expects: {error}")
        raise InvalidInput(message.format(result=shorten(dumps(given.value)), error=error), field="result") from error


def may_answer(user: Any, execution: ToolExecution) -> bool:
    return _objection(user, execution) is None


def _objection(user: Any, execution: ToolExecution) -> str | None:
    """Why this user may not answer this tool call."""
    conversation = execution.turn.conversation
    if not execution.wait_by:
        return gettext("This call waits for another system, so no person may answer it.")
    if not (identity.is_user(user) and identity.is_active(user)):
        return gettext("Only an active user may answer a call.")
    if (permission := execution.wait_permission) is None:
        is_owner = user.pk == conversation.owner_id
        return None if is_owner else gettext("Only the conversation's owner may answer this call.")
    if not identity.has_permission(user, permission, conversation.tenant):
        return gettext("Answering this call needs the permission {name}.").format(name=permission)
    return None


def answerable_by(user: Any, tenant: str | None) -> ToolExecutionQuerySet:
    """The tool calls that wait for this user's answer, in one tenant or, with None, in all."""
    waiting = ToolExecution.objects.awaiting_answer().exclude(wait_by=None).order_by()
    if tenant is not None:
        waiting = waiting.filter(turn__conversation__tenant=tenant)
    allowed = Q(wait_by__in=[OWNER, CLIENT], turn__conversation__owner=user)
    for_staff = waiting.exclude(wait_by__in=[OWNER, CLIENT])
    for permission, its_tenant in for_staff.values_list("wait_by", "turn__conversation__tenant").distinct():
        if permission and identity.has_permission(user, permission, its_tenant):
            allowed |= Q(wait_by=permission, turn__conversation__tenant=its_tenant)
    return waiting.filter(allowed)
