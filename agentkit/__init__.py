"""Durable, tool-using LLM agents for Django."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentkit.definitions.agents import Agent
    from agentkit.definitions.approval import Approval
    from agentkit.definitions.budget import Budget
    from agentkit.definitions.context import ToolContext
    from agentkit.definitions.registry import register
    from agentkit.definitions.skills import Skill
    from agentkit.definitions.tools import tool
    from agentkit.engine.verbs.approvals import approve, deny
    from agentkit.engine.verbs.control import cancel, retry
    from agentkit.engine.verbs.conversations import add_message, start
    from agentkit.engine.verbs.exporting import export
    from agentkit.engine.verbs.sending import send
    from agentkit.engine.verbs.twins import (
        aadd_message,
        aapprove,
        acancel,
        adeny,
        aexport,
        aretry,
        arun,
        asend,
        astart,
        await_for,
    )
    from agentkit.engine.verbs.waiting import run, wait_for
    from agentkit.exceptions import ToolError
    from agentkit.streaming.watching import awatch, watch

__all__ = [
    "Agent",
    "Approval",
    "Budget",
    "Skill",
    "ToolContext",
    "ToolError",
    "aadd_message",
    "aapprove",
    "acancel",
    "add_message",
    "adeny",
    "aexport",
    "approve",
    "aretry",
    "arun",
    "asend",
    "astart",
    "await_for",
    "awatch",
    "cancel",
    "deny",
    "export",
    "register",
    "retry",
    "run",
    "send",
    "start",
    "tool",
    "wait_for",
    "watch",
]  # fmt: skip

_HOMES = {
    "definitions.agents": ["Agent"],
    "definitions.approval": ["Approval"],
    "definitions.budget": ["Budget"],
    "definitions.context": ["ToolContext"],
    "definitions.registry": ["register"],
    "definitions.skills": ["Skill"],
    "definitions.tools": ["tool"],
    "engine.verbs.approvals": ["approve", "deny"],
    "engine.verbs.control": ["cancel", "retry"],
    "engine.verbs.conversations": ["add_message", "start"],
    "engine.verbs.exporting": ["export"],
    "engine.verbs.sending": ["send"],
    "engine.verbs.waiting": ["run", "wait_for"],
    "exceptions": ["ToolError"],
    "streaming.watching": ["awatch", "watch"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # Lazy, because the verbs need models, and Django imports this package before models can be.
        if name not in __all__:
            raise AttributeError(f"module 'agentkit' has no attribute {name!r}")
        home = next((home for home, names in _HOMES.items() if name in names), "engine.verbs.twins")
        globals()[name] = getattr(import_module(f"agentkit.{home}"), name)
        return globals()[name]
