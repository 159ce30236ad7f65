"""Wherever the project's code runs, it has its tenant: a schema's search path, or a policy's role and setting."""

from typing import Annotated

import pytest
from asgiref.sync import sync_to_async
from django.db import transaction
from pydantic import AfterValidator, BaseModel

import agentkit
from agentkit import Approval, ToolContext, reasoning, signals, tool
from agentkit.models import Turn
from agentkit.toolkits import ViewSetTools
from tests.project.desk.models import Effect
from tests.support.files import chart
from tests.support.helpers import eventually, fresh, in_thread, recover, statuses
from tests.support.provider import call
from tests.support.turns import abandoned_turn, by_input
from tests.tenants.turns import begin, in_use, postgresql, run, write
from tests.toolkits.viewsets.api import EveryNoteViewSet

pytestmark = postgresql

EFFECTS = ["atomic", "external", "idempotent", "read"]


@pytest.mark.parametrize("timeout", [None, 30])
def test_each_kind_of_tool_writes_for_its_own_tenant(notes, pool_or_none, agent, model, owner, timeout):
    agent(*(tool(write, name=effect, effect=effect, timeout=timeout) for effect in EFFECTS))
    written = [*EFFECTS, "read", "read"]  # reads in a row run at once
    scripts = {tenant: [[call(each, note=f"{tenant} {each}") for each in written]] for tenant in ("north", "south")}
    model.default = by_input(**scripts)

    turns = [begin(text=tenant, tenant=tenant, owner=owner) for tenant in scripts]

    assert [statuses(turn.result(30)) for turn in turns] == [["completed"] * 6] * 2
    for tenant in scripts:
        assert notes(tenant) == [f"{tenant} {each}" for each in written]


def test_an_async_tool_and_a_lazy_result_have_the_tenant(notes, pool_or_none, agent, model):
    async def write_and_list():
        await sync_to_async(write)()
        return Effect.objects.values_list("note", flat=True)

    agent(tool(write_and_list))
    model.works_through(call("write_and_list"), "Done.")

    turns = [run(tenant=tenant) for tenant in ("north", "south")]

    assert [turn.tool_executions.get().result for turn in turns] == [["written"], ["written"]]


def test_instructions_validators_approval_rules_and_checks_have_the_tenant(notes, pool_or_none, agent, model):
    class Answer(BaseModel):
        text: Annotated[str, AfterValidator(write)]

    @tool(approval=Approval(when=lambda: not write("when")))
    def act(text: Annotated[str, AfterValidator(write)]):
        pass

    checks = [lambda ctx, answer: bool(write("check"))]
    agent(act, instructions=lambda ctx: write("instructions"), output=Answer, output_checks=checks)
    model.will(call("act", text="argument"), '{"text": "answer"}')

    assert run(tenant="north").status == "completed"
    assert set(notes("north")) == {"instructions", "argument", "when", "answer", "check"}


@pytest.mark.parametrize("effect", ["atomic", "external"])
def test_a_tools_commit_hooks_have_the_tenant_even_after_one_raises(notes, pool_or_none, agent, model, effect):
    def act():
        transaction.on_commit(lambda: 1 / 0, robust=effect == "external")
        transaction.on_commit(lambda: write("hook"))

    agent(tool(act, effect=effect))
    model.will(call("act"))

    assert statuses(run(tenant="north")) == ["completed"]
    assert notes("north") == ["hook"]


def test_receivers_have_the_tenant(notes, pool_or_none, agent, model, receive):
    names = ["turn_started", "tool_started", "tool_finished", "turn_finished"]
    for name in names:
        receive(getattr(signals, name), lambda name=name, **_: write(name))
    agent(tool(lambda: None, name="act", effect="atomic", timeout=30))
    model.will(call("act"))

    run(tenant="north")

    assert notes("north") == names


def test_a_receiver_has_the_tenant_of_a_turn_that_the_sweep_ends(notes, pool_or_none, configure, receive):
    configure(MAX_RECOVERIES=0)
    abandoned_turn(tenant="south")
    receive(signals.turn_finished, lambda turn, **_: write(turn.status))

    in_thread(recover).result(30)

    assert notes("south") == ["stale"]


def test_a_sub_agent_has_its_parents_tenant(notes, pool_or_none, agent, model):
    helper = agent(tool(write, effect="atomic"), name="helper")
    (delegation,) = agent(sub_agents=[helper]).all_tools
    model.default = by_input(Go=[call(delegation, task="Help")], Help=[call("write")])

    assert statuses(run(tenant="north")) == ["completed"]
    assert notes("north") == ["written"]


@pytest.mark.parametrize("timeout", [None, 30])
def test_a_tool_has_its_tenant_again_after_running_another_tenants_turn(notes, open_pool, agent, model, timeout):
    open_pool(2)  # tools get one, so the outer must give it up to the inner

    @tool(timeout=timeout)
    def outer():
        write("before")
        agentkit.run("bot", "Inner", tenant="south").raise_for_status()
        write("after")

    agent(outer, tool(write, effect="atomic"))
    model.default = by_input(Go=[call("outer")], Inner=[call("write", note="inner")])

    assert statuses(run(tenant="north")) == ["completed"]
    assert notes("north") == ["before", "after"]
    assert notes("south") == ["inner"]


def test_a_nested_step_runs_its_tool_for_the_same_tenant(schemas, pool_or_none, agent, model):
    agent(tool(lambda: reasoning.run_tool("write", {})["status"], name="outer"), agentkit.register(tool(write)))
    model.will(call("outer"))

    assert run(tenant="north").tool_executions.get().result == "completed"
    assert schemas("north") == ["written"]


def test_a_tool_is_told_of_its_owner_when_its_role_may_not_read_conversations(policy, agent, model, owner):
    def whose(ctx: ToolContext):
        return ctx.user.username

    agent(tool(whose))
    model.will(call("whose"))

    assert run(tenant="north", owner=owner).tool_executions.get().result == "owner"


def test_no_connection_is_held_during_a_model_call(notes, open_pool, agent, model, release):
    pool = open_pool(4)
    agent(tool(write), instructions=lambda ctx: write("instructions"))
    model.will(call("write"), lambda prompt: release.wait(30) and "Done.")

    turn = begin(tenant="north")
    eventually(lambda: len(model.prompts) == 2)

    eventually(lambda: in_use(pool) == 0, seconds=10)
    assert Turn.objects.get().status == "running"
    release.set()
    assert fresh(turn.result(30)).status == "completed"


def test_guardrails_and_a_viewset_have_the_tenant_and_files_are_stored(notes, pool_or_none, agent, model, owner):
    def wrap(ctx, request, get_reply):
        reply = get_reply(request)
        write("middleware")
        return reply

    things = type("ThingViewSet", (EveryNoteViewSet,), {})
    create = ViewSetTools(things).tool("create", effect="atomic")
    agent(
        create, tool(chart, effect="atomic"), input_checks=[lambda ctx, text: bool(write("check"))], middleware=[wrap]
    )
    model.will([call("effect_create", note="view"), call("chart")])

    turn = run(tenant="north", owner=owner).raise_for_status()

    assert notes("north") == ["check", "middleware", "view", "middleware"]
    assert notes("south") == []
    assert model.prompts[1].texts("user")[-1] == "<image_url>"
    assert turn.attachments.get().staged_at is None
