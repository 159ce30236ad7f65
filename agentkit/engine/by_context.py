"""A turn's model and tools, where the project's code has a say in them. No lock may be held."""

from agentkit.conf import TenantSettings
from agentkit.definitions.agents import Agent
from agentkit.engine.tool_context import project_code_with_context
from agentkit.models import Turn


def model_of(turn: Turn, agent: Agent, tenant: TenantSettings) -> str:
    """For a turn that was stored without one."""
    if callable(agent.model):
        with project_code_with_context(turn) as context:
            own = agent.model_for(context)
    else:
        own = agent.model
    if model := own or tenant.default_model or _inherited_by(turn):
        return model
    raise agent.no_model()


def _inherited_by(turn: Turn) -> str:
    """From its parent or, for an outcome turn, from the turns before it."""
    if turn.parent_turn_id:
        sources = Turn.objects.filter(pk=turn.parent_turn_id)
    elif turn.engine_options.outcome_of:
        sources = Turn.objects.filter(conversation=turn.conversation_id, sequence__lt=turn.sequence).exclude(model="")
    else:
        return ""
    return sources.values_list("model", flat=True).last() or ""


def with_tools(turn: Turn, agent: Agent) -> Agent:
    if not callable(agent.tools):
        return agent
    with project_code_with_context(turn) as context:
        return agent.with_tools_for(context)
