"""Deciding on a call that waits for a person. `_objection` and `decidable_by` state one rule twice: keep them so."""

from collections.abc import Callable
from typing import Any

from django.db.models import Q
from django.utils.translation import gettext

from agentkit import identity
from agentkit.engine.locks import locked_turn
from agentkit.engine.transitions import executions, turns
from agentkit.engine.verbs import inputs
from agentkit.exceptions import Conflict, NotAllowed
from agentkit.models import ToolExecution
from agentkit.models.tool_execution import ToolExecutionQuerySet


def approve(execution: ToolExecution, *, by: Any, reason: str = "") -> ToolExecution:
    """Let a call run, once, with its stored arguments."""
    return _decide(executions.approve, execution, by, reason)


def deny(execution: ToolExecution, *, by: Any, reason: str = "") -> ToolExecution:
    """Refuse a call. The model is told so, and why."""
    return _decide(executions.deny, execution, by, reason)


def _decide(
    transition: Callable[[ToolExecution, Any, str], None], execution: ToolExecution, by: Any, reason: str
) -> ToolExecution:
    reason = inputs.text(reason, "reason", 2000)
    with locked_turn(execution.turn_id) as turn:
        if turn is None:
            raise ToolExecution.DoesNotExist(f"Tool execution {execution.pk} has been deleted.")
        execution = turn.tool_executions.get(pk=execution.pk)
        if (objection := _objection(by, execution)) is not None:
            raise NotAllowed(objection)
        if not turn.tool_executions.awaiting_decision().filter(pk=execution.pk).exists():
            raise Conflict(gettext("This call is not awaiting a decision: it has had one, has expired, or needs none."))
        transition(execution, by, reason)
        turns.wake(turn)
    return execution


def may_decide(user: Any, execution: ToolExecution) -> bool:
    return _objection(user, execution) is None


def _objection(user: Any, execution: ToolExecution) -> str | None:
    """Why this user may not decide on this call."""
    if not identity.is_active(user):
        return gettext("Only an active user may decide on a call.")
    conversation, permission = execution.turn.conversation, execution.approval_permission
    is_owner = user.pk == conversation.owner_id
    if not permission:
        return None if is_owner else gettext("Only the conversation's owner may decide on this call.")
    if is_owner and not execution.approval_allows_self:
        return gettext("Someone other than the conversation's owner must decide on this call.")
    if not identity.has_permission(user, permission, conversation.tenant):
        return gettext("Deciding on this call needs the permission {name}.").format(name=permission)
    return None


def decidable_by(user: Any, tenant: str | None) -> ToolExecutionQuerySet:
    """The calls that wait for this user, in one tenant or, with None, in all."""
    waiting = ToolExecution.objects.awaiting_decision().order_by()
    if tenant is not None:
        waiting = waiting.filter(turn__conversation__tenant=tenant)
    is_owner = Q(turn__conversation__owner=user)
    allowed = is_owner & Q(approval_permission="")
    for permission, its_tenant in waiting.values_list("approval_permission", "turn__conversation__tenant").distinct():
        if permission and identity.has_permission(user, permission, its_tenant):
            needs_it = Q(approval_permission=permission, turn__conversation__tenant=its_tenant)
            allowed |= needs_it & (~is_owner | Q(approval_allows_self=True))
    return waiting.filter(allowed)
