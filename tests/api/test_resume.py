"""Answering AG-UI's interrupts."""

import pytest

import agentkit
from agentkit import Approval, tool
from tests.support.helpers import drain, statuses
from tests.support.provider import call


@pytest.fixture
def turn(agent, model, chat):
    agent(tool(lambda: 1, name="pay", approval=Approval()))
    model.will([call("pay"), call("pay")])
    return agentkit.run(chat, "hi")


def resume(api, turn, *payloads):
    answers = [
        {"interruptId": execution.pk, "status": "resolved", "payload": payload}
        for execution, payload in zip(turn.tool_executions.all(), payloads, strict=True)
    ]
    return api.post("/api/ag-ui/", {"threadId": turn.conversation_id, "runId": "r", "messages": [], "resume": answers})


@pytest.mark.parametrize("name", ["editedArgs", "arguments"])
def test_an_approval_with_edited_arguments_is_refused_before_anything_is_decided(api, turn, name):
    response = resume(api, turn, {"approved": True}, {"approved": True, name: {"amount": 1}})
    assert response.status_code == 400
    assert f"without `{name}`" in response.text
    assert not turn.tool_executions.exclude(decided_at=None).exists()


def test_empty_edits_are_no_edits_and_a_refusal_may_carry_any(api, turn):
    approval = {"approved": True, "editedArgs": None, "arguments": {}}
    assert resume(api, turn, approval, {"approved": False, "editedArgs": {"amount": 1}}).status_code == 200
    drain()
    assert statuses(turn) == ["completed", "denied"]
