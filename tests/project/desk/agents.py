"""Agents for the tests that run real workers, which know only what is discovered here."""

import os
import signal
import time
from pathlib import Path

from django.db.models import F

from agentkit import Agent, Approval, Budget, ToolContext, register, tool
from tests.project.desk.models import Effect, Ticket


def act(ctx: ToolContext, note: str = "", seconds: float = 0, gate: str = "", die: bool = False) -> str:
    """Leave a row, then take a while, wait for a file to appear, or kill this process."""
    Effect.objects.create(key=ctx.idempotency_key, note=note)
    if ctx.subject:
        Ticket.objects.filter(pk=ctx.subject.pk).update(count=F("count") + 1)
    time.sleep(seconds)
    if gate:
        with open(f"{gate}.entered", "a") as file:
            file.write(f"{os.getpid()}\n")
        while not Path(gate).exists():
            time.sleep(0.02)
    if die:
        os.kill(os.getpid(), signal.SIGKILL)
    return f"did {note}"


TOOLS = [tool(act, name=effect, effect=effect) for effect in ("external", "idempotent", "atomic", "read")]
refund = tool(act, name="refund", effect="atomic", approval=Approval(permission="desk.approve"))

worker = register(Agent(name="worker", tools=[*TOOLS, refund], access="authenticated"))
register(Agent(name="boss", sub_agents=[worker]))
for member in ("ann", "bob", "chair"):
    register(Agent(name=member, tools=TOOLS))
register(Agent(name="hasty", tools=TOOLS, budget=Budget(seconds=3)))


@tool(effect="read")
def find_order(ctx: ToolContext, number: str) -> str:
    """Look up an order by its number."""
    return f"Order {number} has shipped and arrives on Friday."


register(
    Agent(
        name="real",
        instructions="Use the find_order tool to answer questions about orders.",
        tools=[find_order],
        model_settings={"temperature": 0, "max_tokens": 100},
        access="authenticated",
    )
)
