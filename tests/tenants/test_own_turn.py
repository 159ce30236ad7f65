"""An atomic tool that ends the turn whose record it must commit with."""

import pytest
from django.db import transaction

import agentkit
from agentkit import ToolContext, tool
from agentkit.models import Conversation
from tests.project.desk.models import Effect, Person
from tests.support.helpers import assert_sound, drain
from tests.support.provider import call
from tests.tenants.turns import write

ENDINGS = {
    "deletes its user": lambda ctx: ctx.user.delete(),
    "deletes its conversation": lambda ctx: ctx.conversation.delete(),
    "cancels its turn": lambda ctx: agentkit.cancel(ctx.turn),
}


@pytest.mark.parametrize("timeout", [None, pytest.param(30, marks=pytest.mark.slow)])
@pytest.mark.parametrize("ending", ENDINGS)
def test_it_is_rolled_back_and_fails_once_with_the_reason(agent, model, chat, ending, timeout):
    runs = []

    @tool(effect="atomic", timeout=timeout)
    def end(ctx: ToolContext):
        runs.append(write())
        ENDINGS[ending](ctx)

    agent(end)
    model.will(call("end"))
    agentkit.send(chat, "Go")

    drain()

    turn = chat.turns.get()
    assert turn.status == "completed"
    assert turn.tool_executions.get().error["code"] == "ended_own_turn"
    assert len(runs) == 1
    assert not Effect.objects.exists()
    assert_sound()


def test_it_can_delete_its_user_after_the_commit(agent, model, chat):
    @tool(effect="atomic")
    def close_account(ctx: ToolContext):
        write()
        transaction.on_commit(ctx.user.delete)

    agent(close_account)
    model.will(call("close_account"))
    agentkit.send(chat, "Go")

    drain()

    assert Effect.objects.count() == 1
    assert not Person.objects.exists()
    assert not Conversation.objects.exists()
