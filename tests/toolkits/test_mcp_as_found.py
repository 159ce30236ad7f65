import base64
import json
import sys
from contextlib import closing
from pathlib import Path

import pytest

import agentkit
from agentkit.toolkits.mcp import MCPServer
from tests.support.files import PNG
from tests.support.provider import call

pytestmark = pytest.mark.slow


def odd_server(empty_cursor):
    return closing(
        MCPServer(command=[sys.executable, str(Path(__file__).with_name("odd_mcp_server.py")), empty_cursor])
    )


@pytest.fixture(scope="module")
def server():
    with odd_server("more") as server:
        yield server


def results(agent, model, tools, calls):
    model.will(calls)
    agentkit.run(agent(*tools), "hi")
    return model.prompts[1].results


def text(value):
    return {"type": "text", "text": value}


def test_the_model_reads_embedded_text_links_and_structured_content(agent, model, server):
    note = {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "Open at 9."}}
    blob = {"type": "resource", "resource": {"uri": "file:///a.png", "mimeType": "image/png", "blob": "AA=="}}
    link = {"type": "resource_link", "uri": "file:///b.txt", "name": "b", "description": "Prices."}
    replies = [
        ({"content": [text("Found."), note]}, "Found.\n[The resource file:///a.txt:]\nOpen at 9."),
        ({"content": [blob]}, "[The resource file:///a.png, which is image/png content, not shown]"),
        ({"content": [link]}, '[A link to a resource: {"uri":"file:///b.txt","name":"b","about":"Prices."}]'),
        ({"content": [text("One row.")], "structuredContent": {"id": 7}}, 'One row.\n{"id":7}'),
        ({"content": [text('{ "b": 2, "a": 1 }')], "structuredContent": {"a": 1, "b": 2}}, '{ "b": 2, "a": 1 }'),
        ({"content": [text("yes")], "structuredContent": {"result": "yes"}}, "yes"),
        ({"content": [text("1"), text("2")], "structuredContent": {"result": [1, 2]}}, "1\n2"),
        ({"content": [], "structuredContent": {"id": 7}}, '{"id":7}'),
        ({"content": [text("No.")], "structuredContent": {"wait": 5}, "isError": True}, 'Error: No.\n{"wait":5}'),
    ]

    read = results(agent, model, server.tools("reply"), [call("reply", **reply) for reply, _ in replies])

    assert read == [expected for _, expected in replies]
    assert model.prompts[0].body["tools"][0]["function"]["parameters"] == {"type": "object", "properties": {}}


def test_the_model_sees_images_and_the_owner_gets_them_as_files(agent, model, server):
    data = base64.b64encode(PNG).decode()
    image = {"type": "image", "mimeType": "image/jpeg", "data": data}
    embedded = {"type": "resource", "resource": {"uri": "file:///a.png", "blob": data}}
    model.will(call("reply", content=[text("Two charts."), image, embedded]))
    turn = agentkit.run(agent(*server.tools("reply")), "hi")

    assert model.prompts[1].texts("result")[0].startswith("Two charts.\n[The image image-1.png]")
    assert model.prompts[1].texts("user")[-2:] == ["<image_url>"] * 2
    assert [each.open_original().read() for each in turn.attachments.all()] == [PNG] * 2


def test_a_pattern_that_re_cannot_compile_is_left_to_the_server_and_the_rest_is_checked(agent, model, server):
    good = {"name": "Žofie", "code": "12", "ages": {"Žofie": 3}}
    calls = [call("greet", **good), call("greet", ages='{"a": 1}', limit=None), call("greet", ages={"a": "x"})]

    passed, mended, refused = results(agent, model, server.tools("greet"), calls)

    assert json.loads(passed) == ["greet", good]
    assert json.loads(mended) == ["greet", {"ages": {"a": 1}}]
    assert "arguments are invalid: ages.a" in refused
    offered = model.prompts[0].body["tools"][0]["function"]["parameters"]
    assert '"pattern' not in json.dumps(offered)
    assert r"\p{L}" in offered["properties"]["name"]["description"]


def test_a_schema_that_cannot_be_used_here_is_left_to_the_server(agent, model, server):
    names = ["outdated", "dangling"]

    read = results(agent, model, server.tools(*names), [call(name, n=1) for name in names])

    assert list(map(json.loads, read)) == [[name, {"n": 1}] for name in names]


def test_each_name_is_made_usable_and_reaches_its_own_tool(agent, model, server):
    remote = ["files.read", "files_read", "files/read", "ns.list", "поиск", "x" * 70]
    tools = server.tools(*remote)

    read = results(agent, model, tools, [call(each.name) for each in tools])

    assert [json.loads(each)[0] for each in read] == remote
    assert model.prompts[0].tools[1::2][:2] == ["files_read", "ns_list"]
    assert [each.name for each in server.tools(*reversed(remote))] == model.prompts[0].tools[::-1]


@pytest.mark.parametrize("then", ["again", "refuses"])
def test_a_server_may_also_mean_the_end_by_an_empty_cursor(agent, model, then):
    with odd_server(then) as server:
        assert results(agent, model, server.tools("ns.list"), [call("ns_list")]) == ['["ns.list", {}]']


@pytest.mark.parametrize(("effect", "status"), [("read", "failed"), ("external", "interrupted")])
def test_the_model_reads_the_words_of_an_internal_error(agent, model, server, effect, status):
    model.will(call("reply", fault="Repository not found"))

    turn = agentkit.run(agent(server.tool("reply", effect=effect)), "hi")

    assert turn.tool_executions.get().status == status
    assert "Repository not found" in model.prompts[1].results[0]
