import threading

import pytest
from pydantic import BaseModel

import agentkit
from agentkit import Approval, tool
from agentkit.models import ToolExecution, Turn
from tests.clients import official
from tests.project.desk.agents import TOOLS, act, refund
from tests.project.desk.models import Effect
from tests.support.helpers import eventually, statuses
from tests.support.provider import Raw, Reply, call

pytestmark = pytest.mark.services
only_ag_ui = pytest.mark.parametrize("client", ["ag-ui"], indirect=True)

confirm = tool(act, name="confirm", effect="atomic", approval=Approval(expires_after=3600))

LOOK = Reply(["Let me ", "see."], [call("read", note="A1")], reasoning="Hm.")
LOOKED = [("reasoning", "Hm."), ("assistant", "Let me see."), ("call", "read", {"note": "A1"}), ("tool", "did A1")]


class Total(BaseModel):
    cents: int


@pytest.fixture(scope="module")
def node():
    with official.node() as process:
        yield process


@pytest.fixture(params=official.KINDS)
def client(request, node, sites, agent, chat, headers, worker):
    agent(*TOOLS, refund, confirm, name="worker", fallback_models=["fake:other"])
    return official.KINDS[request.param](node, site=sites("uvicorn").url, conversation=chat.pk, headers=headers)


def test_text_reasoning_and_tools_arrive_over_two_turns(client, model, gate):
    model.will(LOOK, Reply(["It has ", "shipped."], before={1: gate}), call("read", note="B2"), "Bye.")
    client.do("send", "Hi").until_shown("assistant", "It has ")
    gate.set()

    first = [("user", "Hi"), *LOOKED, ("assistant", "It has shipped.")]
    assert client.finish() == first
    second = [("user", "More"), ("call", "read", {"note": "B2"}), ("tool", "did B2"), ("assistant", "Bye.")]
    assert client.do("send", "More").finish() == first + second


def test_a_reset_takes_back_only_the_unfinished_reply(client, model, gate):
    wrong = Reply(["Wrong ", "start", "!"], reasoning="Bad idea.", before={2: gate, 3: "cut"})
    model.will(LOOK, wrong, Reply(["Right."], reasoning="Good idea."))
    client.do("send", "Hi").until_shown("assistant", "Wrong ")
    gate.set()

    assert client.finish() == [("user", "Hi"), *LOOKED, ("reasoning", "Good idea."), ("assistant", "Right.")]


def test_a_rejoin_replays_the_turn_without_doubling_anything(client, model, gate):
    last = threading.Event()
    model.will(LOOK, Reply(["It ", "has ", "shipped."], before={1: gate, 2: last}))
    client.do("send", "Hi").until_shown("assistant", "It ")
    client.do("disconnect").finish()
    gate.set()
    client.do("rejoin").until_shown("assistant", "It has ")
    last.set()

    whole = [("user", "Hi"), *LOOKED, ("assistant", "It has shipped.")]
    assert client.finish() == whole
    assert client.do("replay").finish() == whole
    assert (Turn.objects.count(), len(model.prompts)) == (1, 2)


def test_a_new_client_can_join_a_running_turn(client, chat, model, gate):
    model.will(LOOK, Reply(["It has ", "shipped."], before={1: gate}))
    agentkit.send(chat, "Hi")
    client.do("rejoin").until_shown("assistant", "It has ")
    gate.set()

    assert client.finish()[-5:] == [*LOOKED, ("assistant", "It has shipped.")]


def test_structured_output_arrives_as_data_and_an_invalid_attempt_is_taken_back(client, agent, model, gate):
    agent(name="worker", output=Total)
    model.will(Reply(["Not ", "JSON"], before={1: gate}), '{"cents": 5}')
    client.do("send", "Hi").until_shown("assistant", "Not ")
    gate.set()

    assert client.finish() == [("user", "Hi"), ("assistant", '{"cents": 5}')]
    assert client.state["output"] == {"cents": 5}


def test_a_failed_turn_is_an_error_and_the_chat_goes_on(client, model):
    model.will(Raw(400), Raw(400))
    client.do("send", "Hi").until(lambda: client.state["errors"])
    errors = [Turn.objects.get().error["message"]]

    assert client.finish(errors) == [("user", "Hi")]
    assert client.do("send", "Again").finish(errors)[-1] == ("assistant", "Done.")


def test_a_cancel_ends_the_run_without_an_error(client, model, gate):
    model.will(Reply(["Never ", "finished"], before={1: gate}))
    client.do("send", "Hi").until_shown("assistant", "Never ")
    agentkit.cancel(Turn.objects.get())

    assert client.finish() == [("user", "Hi")]
    assert client.do("send", "Again").finish() == [("user", "Hi"), ("user", "Again"), ("assistant", "Done.")]


def test_a_run_stays_open_while_staff_decide(client, model, staff):
    model.will(call("refund", note="A1"))
    client.do("send", "Refund me").until(lambda: client.approvals == ["requested"])
    assert agentkit.wait_for(Turn.objects.get()).status == "waiting"
    agentkit.approve(ToolExecution.objects.get(), by=staff)

    assert client.finish()[1:] == [("call", "refund", {"note": "A1"}), ("tool", "did A1"), ("assistant", "Done.")]
    assert (client.approvals, client.state.get("interrupts", []), Effect.objects.count()) == (["approved"], [], 1)


@only_ag_ui
@pytest.mark.parametrize(("approved", "status"), [(True, "completed"), (False, "denied")])
def test_an_owners_confirmation_is_an_interrupt(client, model, approved, status):
    model.will(Reply(["Sure?"], [call("confirm", note="A1")], reasoning="Hm."))
    client.do("send", "Hi").finish()
    execution = ToolExecution.objects.get()
    assert client.state["outcome"] == "interrupt"
    assert [each["toolCallId"] for each in client.state["interrupts"]] == [execution.pk]

    shown = client.do("answer", approved).finish()

    assert [item[0] for item in shown] == ["user", "reasoning", "assistant", "call", "tool", "assistant"]
    assert (client.state["outcome"], client.state["interrupts"]) == ("success", [])
    assert (statuses(execution.turn), Effect.objects.count()) == ([status], int(approved))


@only_ag_ui
def test_a_confirmation_and_a_staff_approval_in_one_reply_each_go_their_own_way(client, model, staff):
    model.will([call("confirm", note="mine"), call("refund", note="theirs")])
    client.do("send", "Hi").finish()
    assert len(client.state["interrupts"]) == 1

    client.do("answer", True)
    eventually(ToolExecution.objects.filter(tool_name="confirm").exclude(decided_at=None).exists)
    agentkit.approve(eventually(ToolExecution.objects.awaiting_decision().first), by=staff)

    assert client.finish()[-3:] == [("tool", "did mine"), ("tool", "did theirs"), ("assistant", "Done.")]
