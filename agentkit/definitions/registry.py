"""Agents and tools by name. Rows hold only names, so every process must register the same ones."""

from typing import Any, TypeVar

from agentkit.definitions.agents import Agent
from agentkit.definitions.tools import Tool
from agentkit.exceptions import ConfigurationError, UnknownAgent, suggest

T = TypeVar("T", bound=Agent | Tool[..., Any])

agents: dict[str, Agent] = {}
tools: dict[str, Tool[..., Any]] = {}


def register(definition: T) -> T:
    """Make an agent, or a tool, known by its name."""
    if not isinstance(definition, Agent | Tool):
        raise ConfigurationError(f"register() takes an Agent or a function decorated with @tool, not {definition!r}.")
    known: dict[str, Any] = agents if isinstance(definition, Agent) else tools
    if known.setdefault(definition.name, definition) is not definition:
        kind = type(definition).__name__.lower()
        raise ConfigurationError(f"Another {kind} is already registered as {definition.name!r}. Rename one of them.")
    return definition


def get_agent(agent: Agent | str) -> Agent:
    name = agent.name if isinstance(agent, Agent) else agent
    if name not in agents:
        raise UnknownAgent(
            f"No agent is registered as {name!r}. {suggest(name, agents)} "
            "Agents are registered with register(Agent(...)) in an installed app's agents.py.",
            field="agent",
        )
    if isinstance(agent, Agent) and agent is not agents[name]:
        raise UnknownAgent(f"A different agent is registered as {name!r}. Register this one under its own name.")
    return agents[name]
