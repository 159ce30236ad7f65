"""A tool call that waits for a sub-agent. The end of the child turn gives it its result (`transitions.turns`)."""

from collections.abc import Sequence
from typing import Any

from agentkit.definitions import registry
from agentkit.definitions.budget import Budget
from agentkit.definitions.tools import Tool
from agentkit.engine.suspensions.base import Suspension
from agentkit.engine.tools.validation import ValidatedCall
from agentkit.engine.transitions import children, executions
from agentkit.engine.transitions.executions import Result
from agentkit.models import ToolExecution, Turn

_TOO_DEEP = Result.failure("budget_depth", "You can't delegate any further. Do this yourself.")


class Delegation(Suspension):
    waits_for = "children"
    is_under_way = True

    def holds(self, execution: ToolExecution) -> bool:
        return execution.is_delegated

    def stands_in_for(self, tool: Tool[..., Any]) -> bool:
        return bool(tool.delegates_to)

    def suspend_in_place(self, turn: Turn, budget: Budget, calls: Sequence[ValidatedCall]) -> Result | None:
        if children.depth_left(turn, budget) <= 0 and not self.holds(calls[0].execution):
            return _TOO_DEEP
        for call in calls:
            if call.tool and not self.holds(call.execution):
                agent = registry.agents[call.tool.delegates_to]
                executions.start(call.execution, "delegated")
                children.spawn(
                    turn,
                    budget,
                    children.open_conversation(turn.conversation, agent.name),
                    input=call.arguments["task"],
                    model=agent.default_model(turn.model, tenant=turn.conversation.tenant),
                    execution=call.execution,
                )
        return None
