"""Submitting a background call. A side turn then runs it, in a hidden conversation, as any turn runs a tool call.

So it has a claim, a heartbeat and a sweep like any other. When the side turn ends, `outcomes` tells the agent.
"""

from agentkit.conf import settings
from agentkit.definitions.budget import Budget
from agentkit.engine import locks
from agentkit.engine.transitions import children, executions, turns
from agentkit.engine.transitions.executions import Result
from agentkit.models import Message, ToolExecution, Turn
from agentkit.models.engine_keys import TurnOptions

AGENT_NAME = "agentkit-background"


def submit(execution: ToolExecution, budget: Budget) -> Message:
    """Returns the message that tells the model so."""
    turn = execution.turn
    asked = turn.engine_options
    definition = {"kind": "background", "agent": turn.agent_name, "of": asked.definition, "tool": execution.tool_name}
    options = TurnOptions(
        definition=definition,
        ledger=asked.ledger,
        depth_left=children.depth_left(turn, budget),
        done_before=asked.done_before,
        chain=locks.root_of(turn).engine_options.chain,
    )
    if execution.is_awaiting_approval and turn.root_turn_id:
        executions.record_approval(execution, "submitted")  # the root's stream has no result to close it with
    execution.write(background=True)
    turns.enqueue(
        children.open_conversation(turn.conversation, AGENT_NAME, internal=True),
        options,
        agent_name=AGENT_NAME,
        input=execution.tool_name,
        model=turn.model,
        parent_tool_execution=execution,
        tool_calls_before=execution.sequence - 1,  # its own turn has counted it
    )
    return executions.add_result_message(execution)


def refusal_by_limits(turn: Turn) -> Result | None:
    top = turn.conversation.top_id
    if ToolExecution.objects.submitted_in(top).open().count() >= settings.MAX_BACKGROUND_CALLS:
        message = (
            f"The tool did not run. This conversation already has {settings.MAX_BACKGROUND_CALLS} calls open in the "
            "background (MAX_BACKGROUND_CALLS)."
        )
        return Result.failure("background_limit", message)
    chain = locks.root_of(turn).engine_options.chain
    if chain and Turn.objects.filter(conversation__root=top).in_chain(chain).count() >= settings.MAX_BACKGROUND_CHAIN:
        message = (
            f"The tool did not run. {settings.MAX_BACKGROUND_CHAIN} background calls have followed from one request "
            "(MAX_BACKGROUND_CHAIN). The user must ask again for any more."
        )
        return Result.failure("background_chain", message)
    return None
