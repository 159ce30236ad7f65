"""Planning before an agent starts, and reflecting before it finishes. If either fails, the turn goes on without it."""

from typing import Any

from agentkit.conf import settings
from agentkit.definitions.context import ToolContext
from agentkit.definitions.toolkit import Toolkit
from agentkit.exceptions import InvalidInput, TurnFailed
from agentkit.reasoning.steps import plan, reflect, so_far
from agentkit.text import jsonable


class Planning(Toolkit):
    def __init__(self, model: str = "") -> None:
        self.model = model

    def notes(self, context: ToolContext) -> str:
        earlier = [{message.role: message.text} for message in so_far(context)[:-1]]
        try:
            steps = plan(context.turn.input, earlier, model=self.model, key="plan")["steps"]
        except (InvalidInput, TurnFailed):
            return ""
        return "\n".join(["A plan for the latest request:", *(f"{n}. {step}" for n, step in enumerate(steps, 1))])


class Reflection(Toolkit):
    def __init__(self, model: str = "") -> None:
        self.model = model

    def check(self, context: ToolContext, output: Any) -> bool | str:
        # A critic's doubts are advice, so they never use up the last repair and fail the turn.
        if context.turn.messages.sent_back().count() >= settings.MAX_REPAIRS:
            return True
        try:
            verdict = reflect(context.turn.input, [*so_far(context), {"answer": jsonable(output)}], model=self.model)
        except (InvalidInput, TurnFailed):
            return True
        return bool(verdict["done"]) or verdict["critique"] or "it does not yet meet the request"
