"""What can be seen only once the project's URLs can be loaded."""

from typing import Any

from django.core import checks

from agentkit.definitions import registry
from agentkit.exceptions import ConfigurationError
from agentkit.toolkits.viewsets.calling import ViewCall


def check_routes(**_: Any) -> list[checks.CheckMessage]:
    of_agents = [tool for agent in registry.agents.values() for tool in agent.all_tools.values()]
    functions = [tool.function for tool in (*of_agents, *registry.tools.values())]
    problems = [_problem_with(each) for each in functions if isinstance(each, ViewCall)]
    return list({problem.msg: problem for problem in problems if problem}.values())


def _problem_with(call: ViewCall) -> checks.CheckMessage | None:
    action = call.operation.action
    try:
        if call.route() is not action.own_route:
            return None
    except ConfigurationError as error:
        return checks.Error(str(error), id="agentkit.E008")
    return checks.Warning(
        f"{action.viewset.__name__} was not found in your URLs, so agents are bound only by the class's own rules.",
        "If it is there behind a decorator, give that decorator functools.wraps. Until then it doesn't apply to tools.",
        id="agentkit.W007",
    )
