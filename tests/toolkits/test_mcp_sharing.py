import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

import agentkit
from agentkit import Approval
from agentkit.toolkits.mcp import MCPServer
from tests.support.helpers import at_once, drain, eventually, fresh, in_thread
from tests.support.ports import free_port
from tests.support.provider import call
from tests.toolkits.running_mcp import COMMAND, serving_http

pytestmark = pytest.mark.slow


def open_connections():
    return sum(thread.name == "mcp" for thread in threading.enumerate())


@pytest.fixture(autouse=True)
def _all_are_closed_in_the_end(model, configure):
    model.works_through(call("who"), "Done.")
    yield
    configure(MCP_IDLE_TIMEOUT=0.01)
    eventually(lambda: open_connections() == 0)


@pytest.fixture(scope="module")
def url():
    port = free_port()
    with serving_http(port):
        yield f"http://127.0.0.1:{port}/mcp"


def over_http(url, **options):
    return lambda ctx: MCPServer(url, headers={"Authorization": ctx.tenant}).tools("who", effect="read", **options)


def who(tenant):
    return agentkit.run("bot", "hi", tenant=tenant).tool_executions.get().result.split()


def test_turns_share_a_connection_only_if_their_headers_are_the_same(agent, url):
    agent(tools=over_http(url))
    tenants = ["north", "south"] * 4
    answers = at_once([lambda tenant=tenant: who(tenant) for tenant in tenants])
    assert [credentials for credentials, _ in answers] == tenants
    assert open_connections() == 2


def test_they_share_a_process_only_if_its_environment_is_the_same(agent):
    agent(tools=lambda ctx: MCPServer(command=COMMAND, env={"TOKEN": ctx.tenant}).tools("who"))
    north, south, again = map(who, ["north", "south", "north"])
    assert north == again
    assert [north[0], south[0]] == ["north", "south"]


def test_many_tenants_keep_only_a_few_connections_open(agent, url, configure):
    configure(MAX_IDLE_MCP_CONNECTIONS=3)
    agent(tools=over_http(url))
    assert [who(f"t{number}")[0] for number in range(12)] == [f"t{number}" for number in range(12)]
    eventually(lambda: open_connections() == 3)


def test_a_call_that_is_approved_after_its_connection_was_closed_still_runs(agent, url, configure, owner):
    configure(MCP_IDLE_TIMEOUT=0.01)
    agent(tools=over_http(url, approval=Approval()))
    execution = agentkit.run("bot", "hi", tenant="north", owner=owner).tool_executions.get()
    eventually(lambda: open_connections() == 0)
    agentkit.approve(execution, by=owner)
    drain()
    assert fresh(execution).result.startswith("north ")


def test_a_server_that_is_made_anywhere_else_keeps_a_connection_of_its_own(agent, url, configure):
    configure(MCP_IDLE_TIMEOUT=0.01)
    with closing(MCPServer(url, headers={"Authorization": "north"})) as own:
        own.tool("who")()
        agent(tools=over_http(url))
        who("north")
        eventually(lambda: "agentkit-sharedconnections" not in [each.name for each in threading.enumerate()])
        eventually(lambda: open_connections() == 1)


def test_one_calls_failed_listing_does_not_close_the_connection_under_another(agent, model, tmp_path):
    began = tmp_path / "began"
    command = [sys.executable, str(Path(__file__).with_name("busy_mcp_server.py")), str(began)]
    agent(tools=lambda ctx: MCPServer(command=command).tools("work"))
    model.works_through(call("work"), "Done.")
    first = in_thread(agentkit.run, "bot", "hi", tenant="north")
    eventually(began.exists, 60)
    agentkit.run("bot", "hi", tenant="north")
    assert first.result(60).tool_executions.get().status == "completed"
