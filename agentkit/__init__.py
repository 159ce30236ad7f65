"""Durable, tool-using LLM agents for Django."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentkit.definitions.agents import Agent
    from agentkit.definitions.approval import Approval
    from agentkit.definitions.budget import Budget
    from agentkit.definitions.context import ToolContext
    from agentkit.definitions.listeners import listen
    from agentkit.definitions.registry import register
    from agentkit.definitions.skills import Skill
    from agentkit.definitions.tool_output import Source, ToolOutput
    from agentkit.definitions.tools import tool
    from agentkit.definitions.waits import Wait
    from agentkit.engine.health import ahealth, health
    from agentkit.engine.verbs.answers import resolve
    from agentkit.engine.verbs.approvals import approve, deny, may_decide
    from agentkit.engine.verbs.async_verbs import (
        aadd_message,
        aapprove,
        acancel,
        adeny,
        aexport,
        ahand_back,
        amark_checked,
        amay_decide,
        arate,
        aredeliver,
        areply,
        aresolve,
        aretry,
        arun,
        asend,
        astart,
        atake_over,
        await_for,
    )
    from agentkit.engine.verbs.checking import mark_checked
    from agentkit.engine.verbs.control import cancel, redeliver, retry
    from agentkit.engine.verbs.conversations import add_message, start
    from agentkit.engine.verbs.exporting import export
    from agentkit.engine.verbs.people import hand_back, reply, take_over
    from agentkit.engine.verbs.rating import rate
    from agentkit.engine.verbs.sending import send
    from agentkit.engine.verbs.waiting import run, wait_for
    from agentkit.exceptions import ToolError
    from agentkit.streaming.watching import awatch, watch

__all__ = [
    "Agent",
    "Approval",
    "Budget",
    "Skill",
    "Source",
    "ToolContext",
    "ToolError",
    "ToolOutput",
    "Wait",
    "aadd_message",
    "aapprove",
    "acancel",
    "add_message",
    "adeny",
    "aexport",
    "ahand_back",
    "ahealth",
    "amark_checked",
    "amay_decide",
    "approve",
    "arate",
    "aredeliver",
    "areply",
    "aresolve",
    "aretry",
    "arun",
    "asend",
    "astart",
    "atake_over",
    "await_for",
    "awatch",
    "cancel",
    "deny",
    "export",
    "hand_back",
    "health",
    "listen",
    "mark_checked",
    "may_decide",
    "rate",
    "redeliver",
    "register",
    "reply",
    "resolve",
    "retry",
    "run",
    "send",
    "start",
    "take_over",
    "tool",
    "wait_for",
    "watch",
]

_HOMES = {
    "definitions.agents": ["Agent"],
    "definitions.approval": ["Approval"],
    "definitions.budget": ["Budget"],
    "definitions.context": ["ToolContext"],
    "definitions.listeners": ["listen"],
    "definitions.registry": ["register"],
    "definitions.skills": ["Skill"],
    "definitions.tool_output": ["Source", "ToolOutput"],
    "definitions.tools": ["tool"],
    "definitions.waits": ["Wait"],
    "engine.health": ["ahealth", "health"],
    "engine.verbs.answers": ["resolve"],
    "engine.verbs.approvals": ["approve", "deny", "may_decide"],
    "engine.verbs.checking": ["mark_checked"],
    "engine.verbs.control": ["cancel", "redeliver", "retry"],
    "engine.verbs.conversations": ["add_message", "start"],
    "engine.verbs.exporting": ["export"],
    "engine.verbs.people": ["hand_back", "reply", "take_over"],
    "engine.verbs.rating": ["rate"],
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
        home = next((home for home, names in _HOMES.items() if name in names), "engine.verbs.async_verbs")
        globals()[name] = getattr(import_module(f"agentkit.{home}"), name)
        return globals()[name]
