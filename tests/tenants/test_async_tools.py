import asyncio

import pytest

from agentkit import tool
from tests.project.desk.models import Effect
from tests.support.provider import call
from tests.tenants.turns import begin, postgresql

pytestmark = [postgresql, pytest.mark.slow]


@pytest.mark.parametrize("timeout", [None, 30])
def test_two_tenants_tools_take_turns_on_the_loop_and_each_writes_for_its_own(
    notes, pool_or_none, agent, model, timeout
):
    together = asyncio.Barrier(2)

    async def write(ctx):
        for _ in range(2):
            await asyncio.wait_for(together.wait(), 20)
            await asyncio.create_task(Effect.objects.acreate(note=ctx.tenant))
        async for effect in Effect.objects.all():
            yield effect.note

    agent(tool(write, timeout=timeout))
    model.works_through(call("write"), "Done.")

    turns = {tenant: begin(tenant=tenant) for tenant in ("north", "south")}

    for tenant, turn in turns.items():
        assert turn.result(30).tool_executions.get().result == [tenant, tenant]
        assert notes(tenant) == [tenant, tenant]
