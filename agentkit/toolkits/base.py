import hashlib
from collections.abc import Callable
from functools import wraps
from typing import Any

from agentkit.definitions.context import ToolContext
from agentkit.definitions.tools import Effect, Tool, tool
from agentkit.exceptions import Conflict, InvalidInput, LimitExceeded, NotAllowed, ToolError
from agentkit.models import Turn


def scope_digest(*parts: object) -> str:
    return hashlib.sha256(repr([None if part is None else str(part) for part in parts]).encode()).hexdigest()


def top_conversation_id(context: ToolContext) -> str:
    """The conversation that the owner sees, which its sub-agents share. A replay reads the stores of its original's."""
    if context.conversation.is_replay:
        return Turn.objects.values_list("conversation", flat=True).get(replays=context.conversation.replay_id)
    return context.conversation.top_id


def store_tool(name: str, method: Callable[..., Any], effect: Effect) -> Tool[..., Any]:
    """A tool over a store, whose refusals go to the model in their own words."""

    @wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except (Conflict, InvalidInput, LimitExceeded, NotAllowed) as error:
            raise ToolError(str(error)) from error

    return tool(call, name=name, effect=effect)
