"""Answering, judging and cancelling tool calls over REST."""

from typing import Literal

import pytest

import agentkit
from agentkit import Approval, Wait, groups, tool
from agentkit.models import ToolExecution
from tests.conftest import client_of, person
from tests.streaming.streams import blocks_of, chunks_of
from tests.support.helpers import drain, fresh
from tests.support.provider import call


@pytest.fixture
def ask(agent, model, chat):
    def ask(function, arguments=None, **options):
        agent(tool(function, name="ask", **options))
        model.will(call("ask", **arguments or {}))
        turn = agentkit.run(chat, "Hi.")
        drain()
        return turn.tool_executions.get()

    return ask


def address(by):
    return lambda: Wait(3600, expects=Literal["home", "work"], by=by, prompt="Which address?")


def listed(client, path):
    return client.get(f"/api/{path}").json()["results"]


def test_the_owner_finds_a_question_and_answers_it_once(api, ask):
    execution = ask(address("owner"))
    assert api.get(f"/api/turns/{execution.turn_id}/?wait=60").json()["status"] == "waiting"
    (question,) = listed(api, "waits/")
    assert question["wait"]["prompt"] == "Which address?"
    assert question["wait"]["expects"] == {"enum": ["home", "work"], "type": "string"}

    path = f"/api/tool-executions/{question['id']}/resolve/"
    assert api.post(path, {}).json() == {"result": ["Give a result or an error."]}
    assert "'home' or 'work'" in api.post(path, {"result": "moon"}).json()["result"][0]
    assert api.post(path, {"result": "home"}).json()["result"] == "home"
    assert api.post(path, {"error": "No."}).status_code == 409
    assert listed(api, "waits/") == []


def test_a_question_for_staff_is_neither_shown_to_the_owner_nor_theirs_to_answer(api, ask, staff):
    execution = ask(address("desk.approve"))
    path = f"/api/tool-executions/{execution.pk}/"
    assert listed(api, "waits/") == []
    assert api.get(path).json()["wait"]["by"] == "staff"
    assert api.post(f"{path}resolve/", {"result": "home"}).status_code == 403
    assert client_of(person("other")).post(f"{path}resolve/", {"result": "home"}).status_code == 404

    assert listed(client_of(staff), "waits/")[0]["wait"]["prompt"] == "Which address?"
    assert client_of(staff).post(f"{path}resolve/", {"error": "Neither."}).json()["error"]["message"] == "Neither."
    drain()
    events = api.get(f"/api/turns/{execution.turn_id}/events/").getvalue().decode()
    assert '"by":"staff"' in events
    assert "Which address?" not in events + api.get(path).text + str(agentkit.export(execution.turn.conversation.owner))


def test_the_owner_can_not_forge_a_webhook_even_before_the_tool_returns(api, ask):
    def export():
        execution = ToolExecution.objects.get()
        early.append(api.post(f"/api/tool-executions/{execution.pk}/resolve/", {"result": "paid"}).status_code)
        return Wait(3600)

    early = []
    execution = ask(export)
    assert early == [409]
    assert api.post(f"/api/tool-executions/{execution.pk}/resolve/", {"result": "paid"}).status_code == 403


def test_a_stream_tells_of_a_wait_as_it_starts_and_ends(api, ask):
    execution = agentkit.resolve(ask(address("owner")), "work")
    drain()
    events = list(blocks_of(api.get(f"/api/turns/{execution.turn_id}/events/").streaming_content))
    waits = [each["data"] for each in events if each.get("event") == "wait"]
    assert ['"state":"started"' in each for each in waits] == [True, False]
    assert '"prompt":"Which address?"' in waits[0]


def test_the_owner_sees_what_is_open_and_only_they_cancel_it(api, ask, chat, staff):
    execution = ask(lambda: 1, background=True, approval=Approval(permission="desk.approve"))
    events = f"/api/turns/{execution.turn_id}/events/"
    before = api.get(events).getvalue()
    assert b'"status":"submitted"' in before
    (shown,) = listed(api, f"conversations/{chat.pk}/background-calls/")
    assert (shown["status"], shown["background"]) == ("awaiting_approval", True)
    assert len(listed(api, "conversations/")) == len(listed(api, "turns/")) == 1

    path = f"/api/tool-executions/{execution.pk}/cancel/"
    assert client_of(staff).post(path).status_code == 403
    cancelled = api.post(path).json()
    assert cancelled["status"] == "cancelled"
    assert api.get(f"/api/turns/{cancelled['outcome_turn']}/").json()["internal"] is True
    assert api.post(path).status_code == 409
    assert listed(api, f"conversations/{chat.pk}/background-calls/") == []
    assert api.get(events).getvalue() == before


def test_a_call_in_the_foreground_is_cancelled_only_with_its_turn(api, ask):
    response = api.post(f"/api/tool-executions/{ask(address(None)).pk}/cancel/")
    assert response.status_code == 409
    assert "Cancel this one's turn" in response.text


def refund(number: str, amount: int):
    return f"RISK {amount}"


RULE = {"summary": lambda amount: f"RISKY refund of {amount}", "preview": True, "editable": ["amount"]}
ARGUMENTS = {"number": "A1", "amount": 400}


def test_the_approver_alone_is_briefed_and_may_edit(api, ask, owner, staff):
    execution = ask(refund, ARGUMENTS, effect="atomic", approval=Approval(permission="desk.approve", **RULE))
    path = f"/api/tool-executions/{execution.pk}/"
    assert "RISK" not in api.get(path).text + str(agentkit.export(owner)) + str(fresh(execution.turn).timeline)
    (shown,) = listed(client_of(staff), "approvals/")
    assert (shown["summary"], shown["preview"], shown["editable"]) == ("RISKY refund of 400", "RISK 400", ["amount"])

    def approve(**body):
        return client_of(staff).post(f"{path}approve/", body)

    assert "'number' can't be edited" in approve(arguments={"number": "B2"}).json()["arguments"][0]
    assert approve(validated_arguments={**ARGUMENTS, "amount": 40}).status_code == 400
    assert approve(arguments={**ARGUMENTS, "amount": 40}).json()["edited_arguments"] == {"amount": 40}
    assert approve(arguments={**ARGUMENTS, "amount": 41}).status_code == 409
    drain()
    assert fresh(execution).result == "RISK 40"


def test_the_owner_of_a_private_tool_reads_its_summary_and_nothing_else(api, ask):
    execution = ask(refund, ARGUMENTS, effect="atomic", private=True, approval=Approval(**RULE))
    (shown,) = listed(api, "approvals/")
    assert (shown["summary"], shown["preview"], shown["editable"]) == ("RISKY refund of 400", None, [])
    assert api.post(f"/api/tool-executions/{execution.pk}/approve/", {"arguments": {"amount": 400}}).status_code == 400


def test_ag_ui_passes_on_the_owners_edit(api, ask, chat):
    execution = ask(refund, ARGUMENTS, effect="atomic", approval=Approval(**RULE))
    payload = {"approved": True, "editedArgs": {**ARGUMENTS, "amount": 40}}
    resume = [{"interruptId": execution.pk, "status": "resolved", "payload": payload}]
    for _ in range(2):
        assert (
            api.post("/api/ag-ui/", {"threadId": chat.pk, "runId": "r", "messages": [], "resume": resume}).status_code
            == 200
        )
    drain()
    assert fresh(execution).result == "RISK 40"


@pytest.mark.parametrize("by", [None, "owner", "desk.approve"])
def test_a_result_in_a_history_counts_only_for_a_client_side_tool(api, ask, chat, by):
    execution = ask(address(by))
    part = {"type": "tool-ask", "toolCallId": execution.pk, "state": "output-available", "output": "home"}
    api.post("/api/ai-sdk/", {"id": chat.pk, "messages": [{"role": "assistant", "parts": [part]}]}).close()
    message = {"role": "tool", "toolCallId": execution.pk, "content": "home"}
    api.post("/api/ag-ui/", {"threadId": chat.pk, "runId": "r", "messages": [message]}).close()
    assert fresh(execution).status == "waiting"


def run_ag_ui(api, chat, messages=(), **more):
    return api.post("/api/ag-ui/", {"threadId": chat.pk, "runId": "r", "messages": list(messages), **more})


def interrupts_in(api, chat):
    *_, last = chunks_of(run_ag_ui(api, chat))
    return last["outcome"]["interrupts"]


def test_our_own_word_that_a_call_was_submitted_is_no_answer_to_it(api, ask, chat):
    execution = ask(lambda: Wait(60, by="client"), background=True)
    run_ag_ui(api, chat, [{"role": "tool", "toolCallId": execution.pk, "content": "Submitted."}]).close()
    assert fresh(execution).status == "waiting"


def test_ag_ui_tells_an_answer_from_the_same_calls_approval(api, ask, chat):
    execution = ask(lambda: Wait(60, by="owner"), approval=Approval())

    def answer(interrupt):
        resume = [{"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": True}}]
        run_ag_ui(api, chat, resume=resume).close()
        drain()

    (approval,) = interrupts_in(api, chat)
    answer(approval)
    answer(approval)
    (question,) = interrupts_in(api, chat)
    answer(question)
    assert fresh(execution).result == {"approved": True}


def test_a_sub_agents_background_approval_does_not_interrupt_ag_ui(api, agent, model, chat):
    cashier = agent(tool(lambda: 1, name="pay", background=True, approval=Approval()), name="cashier")
    agent(tool(address("owner"), name="ask"), sub_agents=[cashier])
    model.will(call("cashier", task="Pay."), call("pay"), "Submitted.", call("ask"))
    agentkit.run(chat, "Pay.")
    interrupts = interrupts_in(api, chat)
    assert [each["reason"] for each in interrupts] == ["input_required"]


def test_the_ai_sdk_goes_on_with_the_turn_that_asked_for_its_tool(api, ask, chat, model, request):
    earlier = agentkit.run(chat, "Hi.").messages.first()
    execution = ask(address("client"))
    model.will("Sent home.")
    request.getfixturevalue("worker")
    part = {"type": "tool-ask", "toolCallId": execution.pk, "state": "output-available", "output": "home"}
    messages = [{"id": earlier.pk, "role": "user"}, {"role": "assistant", "parts": [part]}]
    chunks = chunks_of(api.post("/api/ai-sdk/", {"id": chat.pk, "messages": messages}))
    assert "".join(each.get("delta", "") for each in chunks) == "Sent home."


def test_a_members_background_call_can_be_cancelled_although_its_conversation_is_hidden(api, agent, model, owner):
    agent(tool(refund, background=True))
    chat = agentkit.start(groups.create(["bot"], by=owner), owner=owner)
    model.will(call("refund", number="SECRET", amount=1))
    agentkit.run(chat, "SECRET", internal=True)
    (shown,) = listed(api, f"conversations/{chat.pk}/background-calls/")
    cancelled = api.post(f"/api/tool-executions/{shown['id']}/cancel/")
    assert cancelled.json()["status"] == "cancelled"
    assert "SECRET" not in cancelled.text + str(shown)
