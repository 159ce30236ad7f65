"""Deciding on a tool call that awaits approval. `_objection` and `decidable_by` state one rule twice: keep them so."""

from collections.abc import Callable, Mapping
from typing import Any

from django.db.models import Case, F, Q, Value, When
from django.utils.translation import gettext

from agentkit import identity
from agentkit.definitions import registry
from agentkit.definitions.approval import Approval
from agentkit.engine.locks import locked_execution
from agentkit.engine.transitions import executions, turns
from agentkit.engine.verbs import argument_changes, inputs
from agentkit.exceptions import Conflict, NotAllowed
from agentkit.models import ToolExecution
from agentkit.models.tool_execution import ToolExecutionQuerySet

LONGEST_REASON = 2000


def approve(
    execution: ToolExecution, *, by: Any, reason: str = "", arguments: Mapping[str, Any] | None = None
) -> ToolExecution:
    """Let a tool call run, once, with its `validated_arguments`. `arguments` changes those that are editable."""
    if arguments is None:
        return _decide(executions.approve, execution, by, reason)
    seen = ToolExecution.objects.select_related("turn__conversation").get(pk=execution.pk)
    # If it can't be decided on, that is the error to give, and not one about the arguments.
    edit = argument_changes.read(seen, arguments) if seen.is_awaiting_approval and may_decide(by, seen) else None

    def edit_and_approve(locked: ToolExecution, by: Any, reason: str) -> None:
        if edit is None or edit.before != locked.arguments_to_approve:
            raise Conflict(gettext("This call changed while it was being decided on. Look at it again."))
        if edit.changes:
            executions.edit(locked, edit.changes, edit.after)
        executions.approve(locked, by, reason)

    return _decide(edit_and_approve, seen, by, reason)


def deny(execution: ToolExecution, *, by: Any, reason: str = "") -> ToolExecution:
    """Refuse a tool call. The model is told so, and why."""
    return _decide(executions.deny, execution, by, reason)


def _decide(
    transition: Callable[[ToolExecution, Any, str], None], given: ToolExecution, by: Any, reason: str
) -> ToolExecution:
    reason = inputs.text(reason, "reason", LONGEST_REASON)
    with locked_execution(given) as execution:
        rule = rule_for(execution)
        objection = _objection(by, execution)
        is_waiting = ToolExecution.objects.awaiting_decision().filter(pk=execution.pk).exists()
        if is_waiting and rule != execution.approval_rule:
            executions.change_rule(execution, rule, tell=objection is not None)
        if is_waiting and objection is None:
            transition(execution, by, reason)
            turns.wake(execution.turn_in_charge)
    # Raised only now, so that a change of rule is committed, and those whom it names are told.
    if objection is not None:
        raise NotAllowed(objection)
    if not is_waiting:
        raise Conflict(gettext("This call is not awaiting a decision: it has had one, has expired, or needs none."))
    return execution


def rule_for(execution: ToolExecution) -> Approval:
    """Who may decide. While a tool call waits, that follows the code as it is now, which a deploy may have changed."""
    turn = execution.turn
    rule = _current_rule(turn.agent_name, execution.tool_name) if execution.is_awaiting_approval else None
    return rule if rule and (rule.permission or turn.conversation.owner_id) else execution.approval_rule


def _current_rule(agent_name: str, tool_name: str) -> Approval | None:
    tool = registry.tool_of(agent_name, tool_name)
    return tool.approval.deciders if tool and tool.approval else None


def may_decide(user: Any, execution: ToolExecution) -> bool:
    """Whether a tool call has been put up for approval, and this user is among those who may decide on it."""
    was_asked = execution.is_awaiting_approval or execution.decided_at or execution.approval_permission
    return bool(was_asked) and _objection(user, execution) is None


def _objection(user: Any, execution: ToolExecution) -> str | None:
    """Why this user may not decide on this tool call."""
    if not (identity.is_user(user) and identity.is_active(user)):
        return gettext("Only an active user may decide on a call.")
    conversation = execution.turn.conversation
    rule = rule_for(execution)
    is_owner = user.pk == conversation.owner_id
    if not rule.permission:
        return None if is_owner else gettext("Only the conversation's owner may decide on this call.")
    if is_owner and not rule.allow_self:
        return gettext("Someone other than the conversation's owner must decide on this call.")
    if not identity.has_permission(user, rule.permission, conversation.tenant):
        return gettext("Deciding on this call needs the permission {name}.").format(name=rule.permission)
    return None


def decidable_by(user: Any, tenant: str | None) -> ToolExecutionQuerySet:
    """The tool calls that wait for this user, in one tenant or, with None, in all."""
    waiting: Any = ToolExecution.objects.awaiting_decision().order_by()
    if tenant is not None:
        waiting = waiting.filter(turn__conversation__tenant=tenant)
    waiting = _with_current_rules(waiting)
    is_owner = Q(turn__conversation__owner=user)
    allowed = is_owner & Q(needs="")
    for permission, its_tenant in waiting.values_list("needs", "turn__conversation__tenant").distinct():
        if permission and identity.has_permission(user, permission, its_tenant):
            needs_it = Q(needs=permission, turn__conversation__tenant=its_tenant)
            allowed |= needs_it & (~is_owner | Q(allows_self=True))
    decidable: ToolExecutionQuerySet = waiting.filter(allowed)
    return decidable


def _with_current_rules(waiting: Any) -> Any:
    """`rule_for`, as the annotations `needs` and `allows_self`."""
    needs = []
    allows_self = []
    kinds = waiting.values_list("turn__agent_name", "tool_name", "approval_permission", "approval_allows_self")
    for agent_name, tool_name, *stored in kinds.distinct():
        rule = _current_rule(agent_name, tool_name)
        if rule and [rule.permission or "", rule.allow_self] != stored:
            is_its = Q(turn__agent_name=agent_name, tool_name=tool_name)
            if not rule.permission:
                is_its &= Q(turn__conversation__owner__isnull=False)
            needs.append(When(is_its, then=Value(rule.permission or "")))
            allows_self.append(When(is_its, then=Value(rule.allow_self)))
    return waiting.annotate(
        needs=Case(*needs, default=F("approval_permission")),
        allows_self=Case(*allows_self, default=F("approval_allows_self")),
    )
