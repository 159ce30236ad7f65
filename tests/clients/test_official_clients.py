import threading

import pytest
from pydantic import BaseModel

import agentkit
from agentkit import groups
from agentkit.models import ToolExecution, Turn
from tests.clients import official
from tests.clients.official import only_ag_ui, only_ai_sdk
from tests.clients.scripts import LOOK, LOOKED
from tests.project.desk.models import Effect
from tests.support.helpers import eventually, statuses
from tests.support.provider import Raw, Reply, call

pytestmark = pytest.mark.services


class Total(BaseModel):
    cents: int


def test_text_reasoning_and_tools_arrive_over_two_turns(client, model, gate, until_drafted):
    model.will(LOOK, Reply(["It has ", "shipped."], before={1: gate}), call("read", note="B2"), "Bye.")
    client.do("send", "Hi")
    until_drafted("It has ")
    gate.set()

    first = [("user", "Hi"), *LOOKED, ("assistant", "It has shipped.")]
    assert client.finish() == first
    second = [("user", "More"), ("call", "read", {"note": "B2"}), ("tool", "did B2"), ("assistant", "Bye.")]
    assert client.do("send", "More").finish() == first + second


def test_a_reset_takes_back_only_the_unfinished_reply(client, model, gate, until_drafted):
    wrong = Reply(["Wrong ", "start", "!"], reasoning="Bad idea.", before={2: gate, 3: "cut"})
    model.will(LOOK, wrong, Reply(["Right."], reasoning="Good idea."))
    client.do("send", "Hi")
    until_drafted("Wrong ")
    gate.set()

    assert client.finish() == [("user", "Hi"), *LOOKED, ("reasoning", "Good idea."), ("assistant", "Right.")]


def test_a_rejoin_replays_the_turn_without_doubling_anything(client, model, gate, until_drafted):
    last = threading.Event()
    model.will(LOOK, Reply(["It ", "has ", "shipped."], before={1: gate, 2: last}))
    client.do("send", "Hi")
    until_drafted("It ")
    client.do("disconnect").finish()
    gate.set()
    client.do("rejoin")
    until_drafted("It has ")
    last.set()

    whole = [("user", "Hi"), *LOOKED, ("assistant", "It has shipped.")]
    assert client.finish() == whole
    assert client.do("replay").finish() == whole
    assert Turn.objects.count() == 1
    assert len(model.prompts) == 2


def test_a_new_client_can_join_a_running_turn(client, chat, model, gate, until_drafted):
    model.will(LOOK, Reply(["It has ", "shipped."], before={1: gate}))
    agentkit.send(chat, "Hi")
    client.do("rejoin")
    until_drafted("It has ")
    gate.set()

    assert client.finish()[-5:] == [*LOOKED, ("assistant", "It has shipped.")]


def test_structured_output_arrives_as_data_and_an_invalid_attempt_is_taken_back(
    client, agent, model, gate, until_drafted
):
    agent(name="worker", output=Total)
    model.will(Reply(["Not ", "JSON"], before={1: gate}), '{"cents": 5}')
    client.do("send", "Hi")
    until_drafted("Not ")
    gate.set()

    assert client.finish() == [("user", "Hi"), ("assistant", '{"cents": 5}')]
    assert client.state["output"] == {"cents": 5}


def test_a_failed_turn_is_an_error_and_the_chat_goes_on(client, model):
    model.will(Raw(400), Raw(400))
    client.do("send", "Hi").until(lambda: client.state["errors"])
    errors = [Turn.objects.get().error["message"]]

    assert client.finish(errors) == [("user", "Hi")]
    assert client.do("send", "Again").finish(errors)[-1] == ("assistant", "Done.")


def test_a_cancel_ends_the_run_without_an_error(client, model, gate, until_drafted):
    model.will(Reply(["Never ", "finished"], before={1: gate}))
    client.do("send", "Hi")
    until_drafted("Never ")
    agentkit.cancel(Turn.objects.get())

    assert client.finish() == [("user", "Hi")]
    assert client.do("send", "Again").finish() == [("user", "Hi"), ("user", "Again"), ("assistant", "Done.")]


def test_a_run_stays_open_while_staff_decide(client, model, staff):
    model.will(call("refund", note="A1"))
    client.do("send", "Refund me").until(lambda: client.approvals == ["requested"])
    assert agentkit.wait_for(Turn.objects.get()).status == "waiting"
    agentkit.approve(ToolExecution.objects.get(), by=staff)

    assert client.finish()[1:] == [("call", "refund", {"note": "A1"}), ("tool", "did A1"), ("assistant", "Done.")]
    assert client.approvals == ["approved"]
    assert client.state.get("interrupts", []) == []
    assert Effect.objects.count() == 1


def test_a_tools_error_and_a_denial_are_shown_as_errors(client, model, staff):
    model.will([call("read", seconds="soon"), call("refund", note="A1")])
    client.do("send", "Refund me").until(lambda: client.approvals == ["requested"])
    agentkit.deny(ToolExecution.objects.get(tool_name="refund"), by=staff)

    shown = client.finish()
    errors = [item[1] for item in shown if item[0] == "tool"]
    assert [error[:6] for error in errors] == ["Error:", "Error:"]
    assert "seconds" in errors[0]
    assert shown[-1] == ("assistant", "Done.")
    assert client.approvals == ["denied"]


@pytest.mark.parametrize("client", ["ai-6", "ai-5"], indirect=True)
class TestAnOlderVersionThatIsNotStated:
    @pytest.fixture(autouse=True)
    def without_the_header(self, monkeypatch):
        for kind in (official.AISDK5, official.AISDK6):
            monkeypatch.setattr(kind, "headers", {})

    def test_it_fails_on_a_reset_and_recovers_by_regenerating(self, client, model, gate):
        model.will(Reply(["Wrong ", "start", "!"], before={1: gate, 2: "cut"}), "Right.")
        client.do("send", "Hi").until_shown("assistant", "Wrong ")
        gate.set()
        (error,) = client.until(lambda: client.state["finished"]).state["errors"]

        assert "Type validation failed" in error
        assert client.do("replay").finish([error]) == [("user", "Hi"), ("assistant", "Right.")]


class TestAGroup:
    @pytest.fixture
    def chat(self, owner):
        group = groups.create(["worker"], manager_config={"manager_type": "round_robin", "max_turns": 2}, by=owner)
        return agentkit.start(group, owner=owner)

    def test_each_speech_is_shown_without_its_failed_attempt(self, client, model, gate, until_drafted):
        model.will("One.", Reply(["Wrong ", "start", "!"], before={1: gate, 2: "cut"}), "Two.")
        client.do("send", "Hi")
        until_drafted("Wrong ")
        gate.set()

        assert client.finish() == [("user", "Hi"), ("assistant", "One."), ("assistant", "Two.")]


@only_ai_sdk
def test_an_owner_confirms_through_the_api_while_the_stream_stays_open(client, model, api):
    model.will(call("confirm", note="A1"))
    client.do("send", "Hi").until(lambda: client.approvals == ["requested"])
    api.post(f"/api/tool-executions/{ToolExecution.objects.get().pk}/approve/")

    assert client.finish()[-2:] == [("tool", "did A1"), ("assistant", "Done.")]
    assert client.approvals == ["approved"]


@pytest.mark.parametrize(
    ("client", "command"), [("ai-7", "rejoin"), ("ai-6", "rejoin"), ("ai-5", "replay")], indirect=["client"]
)
def test_nothing_is_doubled_after_the_network_has_failed(client, command, model, gate):
    """Version 5 would add a resumed stream to what it has, so it has to regenerate."""
    model.will(LOOK, Reply(["It has ", "shipped."], before={1: gate}))
    client.do("send", "Hi").until_shown("tool", "did A1")
    client.do("cutNetwork").finish(["network error"])
    client.do(command).until(lambda: len(client.state["messages"][-1]["parts"]) < 2)
    gate.set()

    assert client.finish(["network error"]) == [("user", "Hi"), *LOOKED, ("assistant", "It has shipped.")]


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
    assert client.state["outcome"] == "success"
    assert client.state["interrupts"] == []
    assert statuses(execution.turn) == [status]
    assert Effect.objects.count() == int(approved)


@only_ag_ui
def test_a_confirmation_and_a_staff_approval_in_one_reply_each_go_their_own_way(client, model, staff):
    model.will([call("confirm", note="mine"), call("refund", note="theirs")])
    client.do("send", "Hi").finish()
    assert len(client.state["interrupts"]) == 1

    client.do("answer", True)
    eventually(ToolExecution.objects.filter(tool_name="confirm").exclude(decided_at=None).exists)
    agentkit.approve(eventually(ToolExecution.objects.awaiting_decision().first), by=staff)

    assert client.finish()[-3:] == [("tool", "did mine"), ("tool", "did theirs"), ("assistant", "Done.")]
