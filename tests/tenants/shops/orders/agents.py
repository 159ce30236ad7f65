from django.db import connection

from agentkit import Agent, ToolContext, register, tool
from tests.support.helpers import eventually
from tests.tenants.shops.orders.models import Order, Refund


def refund(ctx: ToolContext) -> str:
    return Refund.objects.create(note=f"{ctx.tenant} refunds an order from {ctx.subject}").note


@tool(timeout=1)
def refund_late(ctx: ToolContext) -> None:
    """It has a connection when its time runs out, and writes after that has been taken away."""
    Order.objects.count()
    eventually(lambda: connection.connection is None)
    Refund.objects.create(note=f"{ctx.tenant} refunds late")


register(
    Agent(
        name="cashier",
        instructions=lambda ctx: f"You work for {Order.objects.get()}.",
        tools=[tool(refund, effect="atomic"), tool(refund, name="pay", timeout=60), refund_late],
        access="authenticated",
        subjects=lambda user: Order.objects.all(),
    )
)
