from contextlib import closing

import pytest

import agentkit
from agentkit import Approval
from agentkit.exceptions import ConfigurationError
from agentkit.toolkits.mcp import MCPServer
from tests.support.helpers import drain, statuses
from tests.support.ports import free_port
from tests.support.provider import call
from tests.toolkits.running_mcp import COMMAND, serving_http


@pytest.mark.slow
def test_an_approval_that_names_no_argument_of_the_tool_is_always_asked(agent, model, chat, caplog):
    with closing(MCPServer(command=COMMAND)) as server:
        agent(
            server.tool("add", approval=Approval(when=lambda a: a > 5)),
            server.tool("add", name="misspelt", approval=Approval(when=lambda aa: aa)),
        )
        model.will(call("add", a=1, b=2), call("misspelt", a=1, b=2))
        turn = agentkit.run(chat, "hi")
    assert [each.is_awaiting_approval for each in turn.tool_executions.all()] == [False, True]
    assert "has no argument 'aa'" in caplog.text


@pytest.mark.slow
def test_over_stdio_with_an_allow_list_effects_and_approvals(agent, model, chat, owner):
    with closing(MCPServer(command=COMMAND)) as server:
        agent(*server.tools("add", "balk", effect="read"), server.tool("die", approval=Approval()))
        model.will(
            [
                call("add", a=1, b=2),
                call("add", a="x"),
                call("balk"),
                call("not_allowed"),
                call("die"),
                call("add", a=2, b=2),
            ]
        )
        turn = agentkit.run(chat, "hi")
        agentkit.approve(turn.tool_executions.get(tool_name="die"), by=owner)
        drain()

    offered = model.prompts[0].body["tools"][0]["function"]
    assert model.prompts[0].tools == ["add", "balk", "die"]
    assert offered["description"] == "Add two numbers."
    assert offered["parameters"]["required"] == ["a", "b"]
    assert [(each.error or {}).get("code") or each.result for each in turn.tool_executions.all()] == [
        "3",
        "invalid_arguments",
        "tool_error",
        "unknown_tool",
        "outcome_unknown",
        "4",  # from a server started afresh
    ]


@pytest.mark.slow
def test_over_http_and_a_dead_server_is_a_tool_error(agent, model):
    port = free_port()
    model.works_through(call("add", a=1, b=2), "ok")
    with closing(MCPServer(f"http://127.0.0.1:{port}/mcp", timeout=20)) as server:
        bot = agent(server.tool("add"))
        assert statuses(agentkit.run(bot, "before it starts")) == ["failed"]
        with serving_http(port):
            assert agentkit.run(bot, "hi").tool_executions.get().result == "3"
        assert statuses(agentkit.run(bot, "after it died")) == ["failed"]
    assert "can't be reached" in model.prompts[-1].results[0]


@pytest.mark.parametrize(
    ("option", "advice"), [("aproval", "Did you mean 'approval'"), ("schema", "no option 'schema'")]
)
def test_an_unknown_option_is_refused_with_a_suggestion(option, advice):
    with pytest.raises(ConfigurationError, match=advice):
        MCPServer(command=COMMAND).tools("add", **{option: None})
