"""The official clients, starting from the history that the API gives them."""

import pytest
from django.core.files.base import ContentFile

import agentkit
from agentkit import Approval, tool
from agentkit.models import ToolExecution, Turn
from tests.clients.official import only_ag_ui, only_ai_sdk
from tests.clients.scripts import LOOK, LOOKED, confirm, locate, say_results, settled
from tests.conftest import person
from tests.project.desk.agents import TOOLS, act
from tests.support.files import CSV, export
from tests.support.helpers import eventually
from tests.support.provider import Reply, call

pytestmark = [pytest.mark.services, pytest.mark.usefixtures("shared_storage")]

later = tool(act, name="later", effect="atomic", approval=Approval(), background=True)


@pytest.fixture
def client(client, agent):
    agent(*TOOLS, confirm, locate, later, sub_agents=[agent(locate, name="scout")], name="worker")
    return client


@pytest.fixture
def sam():
    return person("sam", "take_over_conversation", first_name="Sam")


def answers_in(client):
    """Without what only a history has, and the numbers that the newest AI SDK leaves on its reasoning."""
    answers = [dict(message, metadata=None) for message in client.state["messages"] if message["role"] != "user"]
    for part in (part for message in answers for part in message.get("parts", [])):
        if part["type"] == "reasoning":
            part.pop("id", None)
    return answers


def test_the_history_is_what_the_client_held_when_it_had_watched(client, model):
    model.will(LOOK, call("read", seconds="soon"), "It has shipped.")
    shown = client.do("send", "Hi").finish()
    watched = answers_in(client)

    assert client.do("load").finish() == shown
    assert answers_in(client) == watched


def test_a_history_with_a_file_can_be_replayed_and_added_to(client, chat, model, http):
    model.will(LOOK, "It has shipped.", "Bye.")
    agentkit.add_message(chat, "Welcome.", role="assistant")
    settled(agentkit.send(chat, "Hi", files=[ContentFile(b"A1", name="order.txt")]))
    loaded = client.do("load").finish()
    assert loaded[2:] == [*LOOKED, ("assistant", "It has shipped.")]
    (link,) = client.links
    assert http.get(link).content == b"A1"

    assert client.do("replay").finish() == loaded
    assert client.do("send", "Thanks").finish() == [*loaded, ("user", "Thanks"), ("assistant", "Bye.")]
    assert client.links == [link]
    assert Turn.objects.count() == 2


def test_a_tools_files_and_sources_are_kept_through_later_turns_and_a_reload(client, agent, model, http):
    agent(tool(export, effect="read"), name="worker")
    model.will(call("export"), "Here.", Reply(["Wrong ", "start"], before={1: "cut"}), "Bye.")
    client.do("send", "Export").finish()
    client.do("send", "Thanks").finish()
    watched = answers_in(client)
    (link,) = client.links
    assert http.get(link).content == CSV
    assert client.sources == ["/help/7/"]

    client.do("load").finish()
    assert answers_in(client) == watched


def test_an_active_turn_is_resumed_with_nothing_doubled(client, chat, model, gate):
    model.will("Hello.", LOOK, Reply(["It has ", "shipped."], before={1: gate}))
    settled(agentkit.send(chat, "Hi"))
    agentkit.send(chat, "Where?")
    eventually(lambda: len(model.prompts) == 3)
    so_far = [("user", "Hi"), ("assistant", "Hello."), ("user", "Where?"), *LOOKED]
    assert client.do("load").finish() == so_far

    client.do("rejoin").until_answering()
    gate.set()
    assert client.finish() == [*so_far, ("assistant", "It has shipped.")]
    assert len(model.prompts) == 3


def test_what_was_added_or_queued_during_a_turn_is_kept_and_not_sent_again(client, chat, model, gate):
    model.will(LOOK, Reply(["It has ", "shipped."], before={1: gate}))
    agentkit.send(chat, "Hi")
    eventually(lambda: len(model.prompts) == 2)
    agentkit.add_message(chat, "I am in Oslo.")
    queued = agentkit.send(chat, "And B2?")
    asked = [("user", "Hi"), ("user", "I am in Oslo."), ("user", "And B2?")]
    assert client.do("load").finish() == [*asked, *LOOKED]

    client.do("rejoin").until_answering()
    gate.set()
    assert client.finish() == [*asked, *LOOKED, ("assistant", "It has shipped.")]
    settled(queued)
    assert Turn.objects.count() == 2


def test_a_turn_that_nobody_sent_is_joined_after_what_was_added(client, chat, model, gate, owner):
    model.will(call("later", note="A1"), "Asked.", LOOK, Reply(["It is ", "done."], before={1: gate}))
    settled(agentkit.send(chat, "Hi"))
    agentkit.add_message(chat, "We are on it.", role="assistant")
    agentkit.approve(eventually(ToolExecution.objects.awaiting_decision().first), by=owner)
    eventually(lambda: len(model.prompts) == 4)
    loaded = client.do("load").finish()
    assert loaded[-6:] == [("assistant", "Asked."), ("assistant", "We are on it."), *LOOKED]

    client.do("rejoin").until_answering()
    gate.set()
    assert client.finish() == [*loaded, ("assistant", "It is done.")]


@only_ag_ui
def test_an_open_confirmation_is_an_interrupt_again(client, chat, model):
    model.will(LOOK, call("confirm", note="B2"))
    settled(agentkit.send(chat, "Hi"))
    loaded = client.do("load").finish()
    assert client.do("rejoin").finish() == loaded

    assert client.do("answer", True).finish() == [*loaded, ("tool", "did B2"), ("assistant", "Done.")]


@only_ai_sdk
def test_an_open_confirmation_is_in_the_history_and_its_answer_in_the_resumed_stream(client, chat, model, api):
    model.will(LOOK, call("confirm", note="B2"))
    settled(agentkit.send(chat, "Hi"))
    loaded = client.do("load").finish()
    assert client.approvals == ["requested"]

    client.do("rejoin").until_answering()
    api.post(f"/api/tool-executions/{ToolExecution.objects.get(tool_name='confirm').pk}/approve/")
    assert client.finish() == [*loaded, ("tool", "did B2"), ("assistant", "Done.")]
    assert client.approvals == ["approved"]


@pytest.mark.parametrize("command", ["runTools", "rejoinAndRunTools"])
def test_only_the_client_side_tool_that_is_still_open_is_run(client, chat, model, command):
    model.will(call("locate"), call("locate", precision="street"), say_results)
    turn = agentkit.send(chat, "Where?")
    agentkit.resolve(eventually(ToolExecution.objects.awaiting_answer().first), {"city": "Oslo"})
    eventually(ToolExecution.objects.awaiting_answer().first)
    settled(turn)
    agentkit.add_message(chat, "Still there?", role="assistant")
    client.do("load").finish()

    shown = client.do(command, [{"output": {"city": "Bergen"}}]).finish()
    assert client.state["ran"] == [["locate", {"precision": "street"}]]
    assert [item[0] for item in shown] == ["user", "assistant", "call", "tool", "call", "tool", "assistant"]
    assert shown[-1] == ("assistant", '{"city":"Oslo"} {"city":"Bergen"}')


def test_a_sub_agents_open_client_side_tool_is_in_the_history(client, chat, model):
    model.will(call("scout", task="Find them."), call("locate"), say_results, say_results)
    agentkit.send(chat, "Where?")
    eventually(ToolExecution.objects.awaiting_answer().first)
    client.do("load").finish()

    shown = client.do("runTools", [{"output": {"city": "Oslo"}}]).finish()
    assert shown[-1] == ("assistant", '{"city":"Oslo"}')
    assert [item[1] for item in shown if item[0] == "call"].count("scout") == 1


def test_a_client_can_send_while_a_person_holds_the_conversation_and_carry_on_afterwards(client, chat, model, sam):
    model.will("Hello.", "Glad that Sam helped.")
    said = client.do("send", "Hi").finish()
    agentkit.take_over(chat, by=sam)
    assert client.do("send", "Anyone?").finish() == [*said, ("user", "Anyone?")]
    assert client.do("send", "Hello?").finish() == [*said, ("user", "Anyone?"), ("user", "Hello?")]

    agentkit.reply(chat, "I am here.", by=sam)
    said += [("user", "Anyone?"), ("user", "Hello?"), ("assistant", "I am here.")]
    assert client.do("load").finish() == said
    assert client.state["messages"][-1]["metadata"] == {"author": "Sam"}
    assert client.do("rejoin").finish() == said
    said.append(("user", "Good."))
    assert client.do("send", "Good.").finish() == said

    agentkit.hand_back(chat, by=sam, note="Settled.")
    assert client.do("send", "Bye").finish() == [*said, ("user", "Bye"), ("assistant", "Glad that Sam helped.")]
    assert len(model.prompts) == 2


def test_a_take_over_in_mid_reply_leaves_none_of_that_reply(client, chat, model, gate, sam, until_drafted):
    model.will(Reply(["It has ", "shipped."], before={1: gate}))
    client.do("send", "Hi")
    until_drafted("It has ")
    agentkit.reply(chat, "Let me look.", by=sam)

    assert client.finish() == [("user", "Hi")]
    assert client.do("load").finish() == [("user", "Hi"), ("assistant", "Let me look.")]


@only_ag_ui
def test_an_interrupt_that_a_take_over_ended_can_still_be_answered_and_runs_nothing(client, chat, model, sam):
    model.will(call("confirm", note="B2"))
    client.do("send", "Hi").finish()
    agentkit.take_over(chat, by=sam)

    client.do("answer", True).finish()
    assert ToolExecution.objects.get().status == "cancelled"
    assert client.do("send", "Anyone?").finish()[-1] == ("user", "Anyone?")
