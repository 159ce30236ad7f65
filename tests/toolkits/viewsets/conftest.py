import pytest

import agentkit
from agentkit.toolkits import ViewSetTools
from tests.support.provider import call
from tests.toolkits.viewsets.api import TicketViewSet


@pytest.fixture(autouse=True)
def _urls(settings):
    settings.ROOT_URLCONF = "tests.toolkits.viewsets.api"
    settings.ALLOWED_HOSTS = ["testserver"]


@pytest.fixture
def tickets():
    return ViewSetTools(TicketViewSet)


@pytest.fixture
def use(agent, model):
    """Has a model call a tool once, and gives the tool execution."""

    def use(tool, user, arguments=None, **options):
        agent(tool)
        model.will(call(tool.name, **arguments or {}))
        return agentkit.run("bot", "Go.", owner=user, **options).tool_executions.get()

    return use
