from decimal import Decimal

import pytest

import agentkit
from agentkit import Approval, ToolContext, tool
from agentkit.exceptions import Conflict, NotAllowed
from agentkit.models import ToolExecution
from tests.conftest import client_of, person
from tests.project import hooks
from tests.project.desk.models import Effect
from tests.support.helpers import age, assert_sound, at_once, drain, fresh, in_thread, recover, statuses, sweep
from tests.support.provider import call


def done():
    return list(Effect.objects.order_by("pk").values_list("note", flat=True))


def refund(amount: Decimal):
    Effect.objects.create(note=f"refund {amount}")
    return "refunded"


look = tool(lambda: Effect.objects.create(note="look").note, name="look", effect="read")


@pytest.fixture
def ask(agent, model, chat):
    """Runs a turn up to its wait, and gives the execution that waits."""

    def ask(*calls, conversation=chat, private=False, **approval):
        rule = Approval(**{"permission": "desk.approve", **approval})
        agent(look, tool(refund, effect="atomic", approval=rule, private=private))
        model.will(list(calls) or call("refund", amount=10))
        return agentkit.run(conversation, "hi").tool_executions.filter(tool_name="refund").first()

    return ask


def test_the_stored_arguments_run_once_after_approval_with_no_model_call_first(ask, model, staff):
    execution = ask(call("look"), call("refund", amount=10))
    assert execution.turn.status == "waiting"
    assert execution.turn.claim == ""
    assert done() == ["look"]
    model.will(lambda prompt: f"{prompt.results}")

    agentkit.approve(execution, by=staff, reason="Fair")
    drain()
    assert done() == ["look", "refund 10"]
    assert fresh(execution.turn).output_text == "['look', 'refunded']"
    execution = fresh(execution)
    assert execution.decided_by == staff
    assert execution.decision_reason == "Fair"
    assert execution.decided_at <= execution.started_at
    with pytest.raises(Conflict):
        agentkit.deny(execution, by=staff)


def test_a_denial_reaches_the_model(ask, model, staff):
    agentkit.deny(ask(), by=staff, reason="Too late")
    drain()
    assert done() == []
    assert "Too late" in model.prompts[1].results[0]


def test_every_approval_of_a_reply_is_asked_at_once_and_calls_keep_their_order(ask, staff):
    first = ask(call("refund", amount=1), call("look"), call("refund", amount=2))
    assert statuses(first.turn) == ["awaiting_approval", "pending", "awaiting_approval"]
    agentkit.approve(first.turn.tool_executions.last(), by=staff)
    drain()
    assert fresh(first.turn).status == "waiting"
    assert done() == []
    agentkit.approve(first, by=staff)
    drain()
    assert done() == ["refund 1", "look", "refund 2"]


@pytest.mark.parametrize(("verb", "status"), [("approve", "completed"), ("deny", "denied")])
def test_a_decision_made_before_the_turn_has_parked_is_not_lost(agent, model, chat, staff, verb, status):
    def decide():
        waiting = ToolExecution.objects.get(tool_name="refund")
        in_thread(getattr(agentkit, verb), waiting, by=staff).result(10)

    agent(tool(decide), tool(refund, approval=Approval(permission="desk.approve")))
    model.will([call("decide"), call("refund", amount=1)])
    turn = agentkit.run(chat, "hi")
    assert turn.status == "completed"
    assert statuses(turn) == ["completed", status]
    assert [event.data["state"] for event in agentkit.watch(turn) if event.type == "approval"][1:] != []
    assert_sound()


def test_when_looks_at_the_validated_arguments(ask):
    execution = ask(call("refund", amount="50"), call("refund", amount="50.01"), when=lambda amount: amount > 50)
    assert statuses(execution.turn) == ["completed", "awaiting_approval"]


def test_a_when_that_raises_runs_nothing(ask):
    assert ask(when=lambda amount: 1 / 0).status == "failed"
    assert done() == []


@pytest.mark.parametrize(
    ("rule", "may"),
    [({}, {"staff"}), ({"allow_self": True}, {"staff", "boss"}), ({"permission": None}, {"boss"})],
)
def test_who_may_decide(ask, staff, rule, may):
    boss = person("boss", "approve")
    execution = ask(conversation=agentkit.start("bot", owner=boss), **rule)
    for user in (staff, boss, person("stranger"), person("left", "approve", is_active=False)):
        listed = client_of(user).get("/api/approvals/").json().get("results", [])
        assert [each["id"] for each in listed] == [execution.pk] * (user.username in may)
        if user.username not in may:
            with pytest.raises(NotAllowed):
                agentkit.approve(execution, by=user)
            status = client_of(user).post(f"/api/tool-executions/{execution.pk}/approve/").status_code
            assert status == (404 if user != boss and user.is_active else 403)
    decider = boss if "boss" in may else staff
    assert client_of(decider).post(f"/api/tool-executions/{execution.pk}/approve/").status_code == 200


def test_with_no_permission_and_no_owner_the_call_is_denied(ask):
    assert ask(conversation=agentkit.start("bot"), permission=None).status == "denied"


def test_staff_can_approve_for_a_conversation_with_no_owner(ask, staff):
    execution = ask(conversation=agentkit.start("bot"))
    assert client_of(staff).get("/api/approvals/").json()["results"][0]["id"] == execution.pk


def test_an_approver_reaches_that_execution_and_no_more(ask, staff, chat, api):
    execution = ask(call("look"), call("refund", amount=10), private=True)
    client = client_of(staff)
    turn = execution.turn
    assert client.get(f"/api/tool-executions/{execution.pk}/").json()["arguments"] == {"amount": 10}
    assert api.get(f"/api/tool-executions/{execution.pk}/").json()["arguments"] is None
    for path in (f"conversations/{chat.pk}", f"turns/{turn.pk}", f"tool-executions/{turn.tool_executions.first().pk}"):
        assert client.get(f"/api/{path}/").status_code == 404


def test_two_staff_approving_at_once_give_one_200_one_409_and_one_refund(ask, staff):
    url = f"/api/tool-executions/{ask().pk}/approve/"
    clients = [client_of(staff), client_of(person("other", "approve"))]
    assert sorted(at_once([lambda client=client: client.post(url).status_code for client in clients])) == [200, 409]
    drain()
    assert done() == ["refund 10"]


def test_a_wait_of_days_is_not_staleness_and_keeps_a_message_sent_meanwhile(ask, staff, chat, model):
    execution = ask()
    later = agentkit.wait_for(agentkit.send(chat, "any news?"))
    age(86400)
    assert later.status == "pending"
    assert sweep("--no-resume") == "Swept: nothing to do.\n"
    agentkit.approve(execution, by=staff)
    drain()
    assert [turn.status for turn in chat.turns.all()] == ["completed", "completed"]
    assert model.prompts[-1].items[-1] == ("user", "any news?")


def test_an_expired_approval_cannot_be_given_and_the_model_is_told(ask, staff, model):
    execution = ask(expires_after=60)
    assert execution.turn.wake_at == execution.approval_expires_at
    execution.write(approval_expires_at=execution.created_at)
    with pytest.raises(Conflict):
        agentkit.approve(execution, by=staff)
    recover()
    assert fresh(execution).status == "denied"
    assert "in time" in model.prompts[1].results[0]
    assert done() == []


def test_a_cancelled_turns_approval_cannot_be_given(ask, staff):
    execution = ask()
    agentkit.cancel(execution.turn)
    with pytest.raises(Conflict):
        agentkit.approve(execution, by=staff)


def test_an_owner_deactivated_during_the_wait_gets_nothing(ask, staff, owner):
    execution = ask()
    type(owner).objects.filter(pk=owner.pk).update(is_active=False)
    agentkit.approve(execution, by=staff)
    drain()
    assert fresh(execution).error["code"] == "owner_inactive"
    assert done() == []


def test_a_tools_permission_is_checked_each_time_that_it_runs(agent, model, staff):
    @tool(permission="desk.approve")
    def resign(ctx: ToolContext):
        ctx.user.user_permissions.clear()

    model.will([call("resign"), call("resign")], "ok", call("resign"))
    assert statuses(agentkit.run(agent(resign), "hi", owner=staff)) == ["completed", "denied"]
    assert statuses(agentkit.run("bot", "hi")) == ["denied"]


def test_permissions_can_depend_on_the_tenant(ask, owner, staff, configure):
    configure(
        TENANT_RESOLVER=f"{hooks.__name__}.tenant_from_header",
        PERMISSION_CHECKER=f"{hooks.__name__}.has_permission_in_tenant",
    )
    staff.groups.create(name="acme:desk.approve")
    ours, theirs = (ask(conversation=agentkit.start("bot", owner=owner, tenant=name)) for name in ("acme", "other"))
    for tenant, listed in [("acme", [ours.pk]), ("other", [])]:
        client = client_of(staff, **{"X-Tenant": tenant})
        assert [each["id"] for each in client.get("/api/approvals/").json()["results"]] == listed
        assert client.post(f"/api/tool-executions/{theirs.pk}/approve/").status_code == 404


def test_the_turns_context_is_entered_by_the_worker_and_by_each_tool_thread(agent, model, configure):
    configure(TURN_CONTEXT=f"{hooks.__name__}.enter_tenant")
    where = tool(lambda: hooks.entered.tenant, name="where", effect="read")
    model.will(call("where"), [call("where"), call("where")])
    agentkit.run(agent(where, instructions=lambda ctx: hooks.entered.tenant), "hi", tenant="acme")
    assert model.prompts[2].system == "acme"
    assert model.prompts[2].results == ["acme"] * 3
