"""Agents and tools by name. Rows hold only names, so every process must register the same ones."""

from collections.abc import Mapping
from typing import Any, TypeVar

from django.utils.module_loading import import_string

from agentkit.definitions.agents import Agent
from agentkit.definitions.tools import Tool
from agentkit.exceptions import ConfigurationError, UnknownAgent, suggest
from agentkit.ids import GROUP_PREFIX

T = TypeVar("T", bound=Agent | Tool[..., Any])

BUILT_PREFIX = "agentkit-"  # of the agents that agentkit builds, such as those of reasoning steps
OWN_PREFIXES = (GROUP_PREFIX, BUILT_PREFIX)

agents: dict[str, Agent] = {}
tools: dict[str, Tool[..., Any]] = {}
# For each kind of stored definition, the path of a function that builds an agent from it.
builders: dict[str, str] = {}
# The path of the class that answers tool calls in a replay.
replay_stand_in = ""


def register(definition: T) -> T:
    """Make an agent, or a tool, known by its name."""
    if not isinstance(definition, Agent | Tool):
        raise ConfigurationError(f"register() takes an Agent or a function decorated with @tool, not {definition!r}.")
    if isinstance(definition, Agent) and definition.name.startswith(OWN_PREFIXES):
        raise ConfigurationError(f"Names such as {definition.name!r} are kept for agentkit's own use. Choose another.")
    known: dict[str, Any] = agents if isinstance(definition, Agent) else tools
    if known.setdefault(definition.name, definition) is not definition:
        kind = type(definition).__name__.lower()
        raise ConfigurationError(f"Another {kind} is already registered as {definition.name!r}. Rename one of them.")
    for sub_agent in getattr(definition, "sub_agents", ()):
        register(sub_agent)  # a worker must be able to find it by name
    return definition


def agent_for(name: str, definition: Mapping[str, Any] | None) -> Agent | None:
    """A turn's agent: the registered one, or one built from the definition that it stores. None if unknown here."""
    if definition is None:
        return agents.get(name)
    builder = builders.get(definition["kind"])
    agent: Agent | None = import_string(builder)(definition) if builder else None
    return agent


def tool_of(agent_name: str, tool_name: str) -> Tool[..., Any] | None:
    """The tool that a turn's call names, if it can be found without building an agent."""
    if agent_name.startswith(BUILT_PREFIX):  # the reasoning steps, which use registered tools
        return tools.get(tool_name)
    return agents[agent_name].all_tools.get(tool_name) if agent_name in agents else None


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
