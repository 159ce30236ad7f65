"""Previews, background calls, listeners and the validators of an answer all have their tenant."""

import pytest
from django.db import transaction
from pydantic import BaseModel, field_validator

import agentkit
from agentkit import Approval, Wait, listen, signals, tool
from agentkit.models import Delivery
from tests.project.desk.models import Effect
from tests.support.helpers import drain, fresh, in_thread
from tests.support.provider import call
from tests.tenants.turns import postgresql, run, write

pytestmark = postgresql


def test_a_background_call_writes_for_its_tenant_and_its_preview_for_nobody(notes, pool_or_none, agent, model, owner):
    agent(tool(write, effect="atomic", background=True, approval=Approval(preview=True)))
    model.will(call("write"))
    execution = run(tenant="north", owner=owner).tool_executions.get()
    assert execution.preview == "written"
    assert notes("north") == []

    agentkit.approve(execution, by=owner)
    in_thread(drain).result(30)

    assert [notes("north"), notes("south")] == [["written"], []]
    assert fresh(execution).outcome_turn.status == "completed"


@pytest.mark.parametrize("effect", ["atomic", "idempotent"])
def test_a_listener_writes_for_its_tenant(notes, pool_or_none, effect):
    listen(signals.turn_finished, effect=effect)(lambda turn: write(turn.conversation.tenant))
    for tenant in ("north", "south"):
        run(tenant=tenant)
    in_thread(drain).result(30)

    assert [notes("north"), notes("south")] == [["north"], ["south"]]
    assert not Delivery.objects.exists()


class Note(BaseModel):
    note: str

    @field_validator("note")
    @classmethod
    def exists(cls, note):
        if not Effect.objects.filter(note=note).exists():
            raise ValueError("there is no such note")
        return note


def test_a_webhook_with_no_tenant_gives_an_answer_that_is_validated_with_one(notes, pool_or_none, agent, model):
    agent(tool(write), tool(lambda: Wait(60, Note), name="ask"))
    model.will([call("write"), call("ask")])
    execution = run(tenant="north").tool_executions.last()

    with transaction.atomic():
        assert agentkit.resolve(execution, {"note": "written"}).status == "completed"
