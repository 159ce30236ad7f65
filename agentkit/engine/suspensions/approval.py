"""A tool call that waits for a person's decision. The verbs `approve` and `deny` end the wait."""

from datetime import datetime
from typing import TYPE_CHECKING

from agentkit.definitions.approval import Approval
from agentkit.engine.suspensions.base import Suspension
from agentkit.engine.tools import previews
from agentkit.engine.tools.previews import Briefing
from agentkit.engine.tools.validation import ValidatedCall
from agentkit.engine.transitions import executions
from agentkit.engine.transitions.executions import Result
from agentkit.models import ToolExecution, Turn

if TYPE_CHECKING:
    from agentkit.engine.runner.claim import Claim

DENIED = ToolExecution.Status.DENIED

_NOBODY = Result.failure("no_approver", "The call needs its owner's approval, and has no owner.", status=DENIED)
_EXPIRED = Result.failure("approval_expired", "Nobody approved the call in time. It did not run.", status=DENIED)


class AwaitingApproval(Suspension):
    waits_for = "approval"
    is_under_way = False

    def holds(self, execution: ToolExecution) -> bool:
        return execution.is_awaiting_approval

    def deadline(self, execution: ToolExecution) -> datetime | None:
        return execution.approval_expires_at

    def result_at_deadline(self, execution: ToolExecution) -> Result:
        return _EXPIRED

    def suspend_on_request(self, turn: Turn, call: ValidatedCall) -> Result | None:
        return _ask(turn, call, Briefing())

    def needs_preparing(self, turn: Turn, call: ValidatedCall) -> bool:
        rule = _unmet_rule(turn, call)
        return rule is not None and bool(rule.summary or rule.preview)

    def prepare(self, call: ValidatedCall, claim: "Claim") -> Briefing | Result:
        return previews.brief(call, claim)

    def result_once_prepared(self, call: ValidatedCall, preparation: Briefing | Result) -> Result | None:
        return preparation if isinstance(preparation, Result) else _ask(call.execution.turn, call, preparation)


def _ask(turn: Turn, call: ValidatedCall, briefing: Briefing) -> Result | None:
    if rule := _unmet_rule(turn, call):
        if not (rule.permission or turn.conversation.owner_id):
            return _NOBODY
        editable = call.tool.editable if call.tool else []
        executions.request_approval(call.execution, rule, call.normalised, editable, briefing.summary, briefing.preview)
    return None


def _unmet_rule(turn: Turn, call: ValidatedCall) -> Approval | None:
    """The rule under which someone has yet to be asked about a tool call."""
    execution = call.execution
    rule = call.tool.approval if call.tool and call.needs_approval else None
    if rule is None or execution.is_awaiting_approval or execution.is_waiting or execution.may_have_taken_effect:
        return None
    if execution.decided_at and _decision_satisfies(rule, execution, turn.conversation.owner_id):
        return None
    return rule


def _decision_satisfies(rule: Approval, execution: ToolExecution, owner_id: object) -> bool:
    """The process that took the decision may not have had this worker's version of the rule, or known the tool."""
    was_by_owner = owner_id is not None and execution.decided_by_id == owner_id
    if rule.permission is None:
        return was_by_owner or owner_id is None
    return rule.permission == execution.approval_permission and (rule.allow_self or not was_by_owner)
