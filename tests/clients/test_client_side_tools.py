"""Waits, through the official clients."""

from typing import Literal

import pytest

import agentkit
from agentkit import Wait, tool
from agentkit.models import ToolExecution, Turn
from tests.clients.official import only_ag_ui, only_ai_sdk
from tests.clients.scripts import locate, say_results
from tests.support.helpers import eventually
from tests.support.provider import Reply, call

pytestmark = pytest.mark.services


@tool(effect="read")
def pick() -> Wait:
    return Wait(3600, expects=Literal["home", "work"], by="owner", prompt="Which address?")


@pytest.fixture
def client(client, agent):
    agent(locate, pick, sub_agents=[agent(locate, name="scout")], name="worker")
    return client


def test_the_client_runs_a_tool_in_each_of_two_replies_and_nothing_is_shown_twice(client, model):
    model.will(Reply(["One moment."], [call("locate", precision="street")]), call("locate"), "You are in Oslo.")
    shown = client.do(
        "sendAndRunTools", "Where am I?", [{"output": {"city": "Oslo"}}, {"error": "No signal."}]
    ).finish()

    assert client.state["ran"] == [["locate", {"precision": "street"}], ["locate", {}]]
    assert model.prompts[-1].results == ['{"city":"Oslo"}', "Error: No signal."]
    assert [item[0] for item in shown] == ["user", "assistant", "call", "tool", "call", "tool", "assistant"]
    assert shown[-1] == ("assistant", "You are in Oslo.")
    assert Turn.objects.get().status == "completed"


def test_the_client_runs_two_tools_of_one_reply(client, model):
    model.will([call("locate"), call("locate", precision="street")], say_results)
    outputs = [{"output": {"city": "Oslo"}}, {"output": {"city": "Bergen"}}]
    shown = client.do("sendAndRunTools", "Where?", outputs).finish()
    assert shown[-1] == ("assistant", '{"city":"Oslo"} {"city":"Bergen"}')


def test_the_client_runs_a_sub_agents_tool(client, model):
    model.will(call("scout", task="Find them."), call("locate"), say_results, say_results)
    shown = client.do("sendAndRunTools", "Where?", [{"output": {"city": "Oslo"}}]).finish()
    assert shown[-1] == ("assistant", '{"city":"Oslo"}')


def test_an_output_that_does_not_fit_is_an_error_and_the_wait_goes_on(client, model):
    model.will(call("locate"))
    client.do("sendAndRunTools", "Where?", [{"output": {"town": "Oslo"}}]).until(lambda: client.state["errors"])
    assert "city: Field required" in client.state["errors"][0]
    assert ToolExecution.objects.get().status == "waiting"


@only_ai_sdk
def test_a_page_that_loads_afresh_is_asked_only_for_what_is_still_open(client, model, chat):
    model.will(call("locate"), call("locate", precision="street"), say_results)
    agentkit.send(chat, "Where?")
    agentkit.resolve(eventually(ToolExecution.objects.awaiting_answer().first), {"city": "Oslo"})
    eventually(ToolExecution.objects.awaiting_answer().first)
    shown = client.do("rejoinAndRunTools", [{"output": {"city": "Bergen"}}]).finish()
    assert client.state["ran"] == [["locate", {"precision": "street"}]]
    assert shown[-1] == ("assistant", '{"city":"Oslo"} {"city":"Bergen"}')


@only_ag_ui
def test_a_question_for_the_owner_is_an_interrupt(client, model):
    model.will(call("pick"), say_results)
    client.do("send", "Send it.").finish()
    (interrupt,) = client.state["interrupts"]
    assert interrupt["message"] == "Which address?"
    assert interrupt["responseSchema"]["enum"] == ["home", "work"]
    assert client.do("reply", "work").finish()[-1] == ("assistant", "work")
