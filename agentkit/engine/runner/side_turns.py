"""The agent of a side turn, which runs one background call and asks no model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agentkit.definitions import registry
from agentkit.definitions.agents import Agent
from agentkit.definitions.context import ToolContext
from agentkit.definitions.tools import Tool
from agentkit.engine.runner.run import DirectedAgent, Director, TurnRun
from agentkit.engine.transitions import background, turns


class SideTurnDirector(Director):
    def next_step(self, run: TurnRun) -> None:
        """No tool call is open, so the one that it was made for has ended."""
        turns.complete(run.turn, "")


def build(definition: Mapping[str, Any]) -> Agent | None:
    asker = registry.agent_for(definition["agent"], definition["of"])
    name = definition["tool"]
    if asker is None or not (asker.chooses_tools or name in asker.all_tools):
        return None

    def choose(context: ToolContext) -> list[Tool[..., Any]]:
        return _only(name, asker.with_tools_for(context))

    tools = choose if asker.chooses_tools else _only(name, asker)
    return DirectedAgent(name=background.AGENT_NAME, tools=tools, budget=asker.budget, director=SideTurnDirector())


def _only(name: str, agent: Agent) -> list[Tool[..., Any]]:
    """Unlocked, since its skill was loaded when it was asked for."""
    return [replace(agent.all_tools[name], locked=False)] if name in agent.all_tools else []
