import pytest

import agentkit
from agentkit import Approval, Budget, tool
from agentkit.exceptions import Conflict
from agentkit.models import Conversation, Turn
from agentkit.tasks import advance_turn
from tests.conftest import client_of
from tests.engine.children import by_instructions, helper
from tests.support.helpers import Crash, assert_sound, at_every_commit, at_once, drain, fresh, queued, recover, statuses
from tests.support.provider import Raw, call


@pytest.fixture
def two_tasks(agent, model):
    agent(instructions="boss", sub_agents=[helper()])
    by_instructions(model, boss=[[call("helper", task="A"), call("helper", task="B")], "All done."], helper=["Helped."])


def test_children_run_at_once_while_their_parent_waits_without_a_worker(two_tasks, model, chat, api):
    turn = agentkit.send(chat, "hi", ledger="job")
    advance_turn(*queued())
    children = queued()
    assert fresh(turn).status == "waiting"
    assert len(children) == 2
    at_once([lambda child=child: advance_turn(child) for child in children])
    drain()

    assert fresh(turn).output_text == "All done."
    assert model.prompts[-1].results == ["Helped.", "Helped."]
    child = turn.tool_executions.first().child_turn
    assert child.input == "A"
    assert child.parent_turn == turn
    assert child.root_turn == turn
    assert child.conversation.parent == chat
    assert child.conversation.owner == chat.owner
    assert child.model_calls.get().label == "job"
    tree = api.get(f"/api/turns/{turn.pk}/tree/").json()
    assert [each["agent"] for each in tree["children"]] == ["helper"] * 2
    assert tree["totals"]["calls"] == 4
    assert chat.totals()["calls"] == 4
    assert [each["id"] for each in api.get("/api/conversations/").json()["results"]] == [chat.pk]
    assert api.get(f"/api/conversations/{child.conversation_id}/messages/").status_code == 200
    assert api.post(f"/api/conversations/{child.conversation_id}/turns/", {"input": "x"}).status_code == 404


def test_run_drives_the_whole_tree_with_no_broker(two_tasks):
    assert agentkit.run("bot", "hi").output_text == "All done."
    assert queued() == []


@pytest.mark.parametrize("fault", ["crash-after", "drop-after"])
def test_no_fault_starts_a_child_twice_or_loses_the_wake_up(two_tasks, fault):
    for turn in at_every_commit(lambda: agentkit.send(agentkit.start("bot"), "hi"), fault):
        assert turn.status == "completed"
        assert statuses(turn) == ["completed"] * 2
        assert Turn.objects.count() == 3


def test_a_childs_failure_is_a_result_and_it_cannot_be_retried_alone(agent, model):
    by_instructions(model, boss=[call("helper", task="A"), "Sorry."], helper=[Raw(401)])
    turn = agentkit.run(agent(instructions="boss", sub_agents=[helper()]), "hi")
    assert turn.status == "completed"
    assert statuses(turn) == ["failed"]
    assert "did not finish" in model.prompts[-1].results[0]
    with pytest.raises(Conflict, match="child"):
        agentkit.retry(turn.children.get())


def test_cancelling_cascades_down_and_is_a_result_above(two_tasks, chat):
    turn = agentkit.send(chat, "hi")
    advance_turn(*queued())
    agentkit.cancel(turn.tool_executions.first().child_turn)
    assert statuses(turn) == ["failed", "running"]
    agentkit.cancel(turn)
    drain()
    assert [each.status for each in Turn.objects.all()] == ["cancelled"] * 3
    assert statuses(turn) == ["failed", "cancelled"]
    assert_sound()
    chat.delete()
    assert not Conversation.objects.exists()


def test_a_childs_approval_reaches_the_same_inbox_and_the_roots_stream(agent, model, chat, staff):
    refund = tool(lambda: "refunded", name="refund", approval=Approval(permission="desk.approve"))
    agent(instructions="boss", sub_agents=[helper(refund)])
    by_instructions(model, boss=[call("helper", task="A"), "Done."], helper=[call("refund"), "Refunded."])
    turn = agentkit.run(chat, "hi")
    (waiting,) = client_of(staff).get("/api/approvals/").json()["results"]
    assert turn.status == "waiting"
    assert client_of(staff).post(f"/api/tool-executions/{waiting['id']}/approve/").status_code == 200
    drain()
    assert [event.data["state"] for event in agentkit.watch(turn) if event.type == "approval"] == [
        "requested",
        "approved",
    ]


def test_the_roots_depth_holds_for_its_descendants(agent, model):
    middle = helper(name="middle", sub_agents=[helper()])
    by_instructions(
        model, boss=[call("middle", task="A"), "Done."], middle=[call("helper", task="B"), "Did it myself."]
    )
    turn = agentkit.run(agent(instructions="boss", sub_agents=[middle], budget=Budget(depth=1)), "hi")
    assert turn.status == "completed"
    assert turn.children.get().tool_executions.get().error["code"] == "budget_depth"


def test_the_roots_tokens_bind_its_children(agent, model):
    by_instructions(model, boss=[call("helper", task="A")], helper=[call("one")])
    bot = agent(instructions="boss", sub_agents=[helper(tool(lambda: 1, name="one"))], budget=Budget(tokens=45))
    turn = agentkit.run(bot, "hi")
    assert [each.error["code"] for each in Turn.objects.all()] == ["budget_tokens"] * 2
    assert turn.totals()["calls"] == 3


def test_delegating_again_does_not_repeat_an_interrupted_effect(agent, model, chat):
    attempts = []

    @tool
    def pay():
        attempts.append(1)
        raise Crash

    agent(instructions="boss", sub_agents=[helper(pay)])
    by_instructions(
        model, boss=[call("helper", task="pay"), call("helper", task="again"), "Done."], helper=[call("pay"), "Unsure."]
    )
    turn = agentkit.send(chat, "hi")
    with pytest.raises(Crash):
        drain()
    recover()
    assert fresh(turn).status == "completed"
    assert attempts == [1]
