"""What an approver is shown besides the arguments: a sentence, and what the tool would give if it ran now."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from django.db import connections, transaction

from agentkit.definitions.approved import as_shown
from agentkit.engine.crashes import CRASHES, ClaimLost
from agentkit.engine.tool_context import conversation_of, project_code_with_context
from agentkit.engine.tools import invoking
from agentkit.engine.tools.threads import ToolThread
from agentkit.engine.tools.validation import ValidatedCall
from agentkit.engine.transitions.executions import Result, Status
from agentkit.engine.turn_context import project_code
from agentkit.exceptions import ConfigurationError, shorten
from agentkit.sql import database, django_internals, transactions
from agentkit.sql.leases import Lease
from agentkit.sql.other_threads import pingable
from agentkit.sql.retries import retrying
from agentkit.text import clean, jsonable

if TYPE_CHECKING:
    from agentkit.engine.runner.claim import Claim

LONGEST_SUMMARY = 2000

_WRITE = re.compile(r"\s*(INSERT|UPDATE|DELETE|MERGE|REPLACE|TRUNCATE)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Briefing:
    summary: str | None = None
    preview: Any = None


def brief(call: ValidatedCall, claim: "Claim") -> Briefing | Result:
    """A result means that the tool call would fail, so that nobody should be asked."""
    rule = call.tool and call.tool.approval
    assert rule
    try:
        # First, since the tool has better words than a summary would for an order that doesn't exist.
        preview = try_out(call, claim) if rule.preview else Result(Status.COMPLETED)
        if preview.error:
            return preview
        shown = preview.value if preview.status == Status.COMPLETED else None  # a `Wait` has no result yet
        return Briefing(retrying(partial(_summary, call, rule.summary)) if rule.summary else None, shown)
    except (ClaimLost, *CRASHES):
        raise
    except Exception as error:
        return invoking.result_of_error(call, error)


def _summary(call: ValidatedCall, function: Callable[..., Any]) -> str | None:
    assert call.tool
    with project_code_with_context(call.execution.turn, call.execution.pk) as context:
        sentence = call.tool.ask(function, call.arguments, context)
        return None if sentence is None else clean(shorten(sentence, LONGEST_SUMMARY))


def try_out(call: ValidatedCall, claim: "Claim") -> Result:
    """Run an atomic tool, and roll it back. If it raises, so does this."""
    lease = Lease(may_reconnect=False)

    def attempt() -> Result:
        trial = partial(_run_and_roll_back, _with_own_arguments(call) if call.needs_approval else call, claim, lease)
        with claim.recalling_if_hung([lease]):
            if call.timeout and database.is_shared():
                return ToolThread(lambda in_time: trial(), lease, call.timeout).result()
            return trial()

    try:
        return retrying(attempt, only_if=lambda: not lease.is_recalled)
    finally:
        claim.on_beat = None


def _with_own_arguments(call: ValidatedCall) -> ValidatedCall:
    """Made as they will be after the approval. A tool may change its arguments, and no rollback undoes that."""
    assert call.tool
    with project_code(call.execution.turn):
        _, arguments = as_shown(call.tool, deepcopy(call.execution.written_arguments), jsonable(call.normalised))
    return replace(call, arguments=arguments)


def _run_and_roll_back(call: ValidatedCall, claim: "Claim", lease: Lease) -> Result:
    """The rollback drops its `on_commit` hooks too."""
    turn = call.execution.turn
    ours = database.connection()
    with lease.held(), transactions.atomic(conversation_of(turn)) as (conversation_rows,), ExitStack() as guards:
        claim.on_beat = guards.enter_context(pingable(ours))
        for other in connections.all():
            if other is not ours:
                guards.enter_context(django_internals.first_wrapper(other, _refuse_writes))
        result = invoking.invoke_in_transaction(turn, call, conversation_rows, is_preview=True)
        transaction.set_rollback(True, ours.alias)
        return result


def _refuse_writes(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any) -> Any:
    if _WRITE.match(str(sql)):
        raise ConfigurationError(
            f"A preview or a replay can't write to the database {context['connection'].alias!r}, where nothing would "
            "roll it back. If this tool's Approval has preview=True, remove that."
        )
    return execute(sql, params, many, context)
