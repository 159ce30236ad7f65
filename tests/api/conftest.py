import pytest
from django.core.files.base import ContentFile

import agentkit
from agentkit import Approval, Wait, groups, tool
from agentkit.models import BoardTask
from agentkit.toolkits import Memory, TaskBoard
from tests.support.provider import call
from tests.support.troubles import charge


@pytest.fixture
def make_ids(agent, model, owner, configure):
    """Makes one of everything, in the tenant "acme". Each id is under the first part of its address."""
    configure(TENANT_RESOLVER="tests.project.hooks.tenant_from_header")
    bot = agent(
        tool(lambda: 1, name="pay", approval=Approval()),
        tool(lambda: 1, name="pay_later", approval=Approval(), background=True),
        tool(lambda: Wait(3600, by="owner"), name="ask"),
        charge,
    )

    def make_ids(tool_name="pay"):
        model.will(call(tool_name))
        turn = agentkit.run(bot, "hi", owner=owner, tenant="acme", files=[ContentFile(b"text")])
        TaskBoard("work", owner=owner, tenant="acme").mutate(lambda state: state.create("chore"))
        return {
            "conversations": turn.conversation_id,
            "ag-ui": turn.conversation_id,
            "ai-sdk": turn.conversation_id,
            "turns": turn.pk,
            "attachments": turn.attachments.get().pk,
            "tool-executions": turn.tool_executions.get().pk,
            "memory-blocks": Memory(owner=owner, tenant="acme").set(turn.pk, 1).pk,
            "board-tasks": BoardTask.objects.latest("number").pk,
            "groups": groups.create(["bot"], tenant="acme", by=owner).pk,
        }

    return make_ids
