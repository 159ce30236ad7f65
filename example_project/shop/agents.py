from decimal import Decimal
from typing import Annotated, Any

from django.db.models import QuerySet
from pydantic import Field

from agentkit import Agent, Approval, Budget, ToolContext, ToolError, register, tool
from example_project.shop.models import Order


def _order(orders: QuerySet[Order], number: str) -> Order:
    if order := orders.filter(number__iexact=number.strip(" #")).first():
        return order
    raise ToolError(f"This customer has no order {number}.")


@tool(effect="read")
def list_orders(ctx: ToolContext) -> Any:
    """List the customer's orders."""
    return ctx.user.orders.order_by("number").values("number", "item")


@tool(effect="read")
def find_order(ctx: ToolContext, number: str) -> dict[str, Any]:
    """Look up one of the customer's orders."""
    order = _order(ctx.user.orders.all(), number)
    return {"number": order.number, "item": order.item, "status": order.status, "refundable": order.refundable()}


@tool(effect="atomic", approval=Approval(permission="shop.approve_refund"))
def refund(ctx: ToolContext, number: str, amount: Annotated[Decimal, Field(gt=0, decimal_places=2)]) -> str:
    """Refund part or all of an order. A member of staff approves it first."""
    order = _order(ctx.user.orders.select_for_update(), number)
    if amount > order.refundable():
        raise ToolError(f"Only ${order.refundable()} of order {order.number} is left to refund.")
    order.refunds.create(amount=amount)
    return f"Refunded ${amount:.2f} of order {order.number}."


register(
    Agent(
        name="support",
        description="Answers questions about orders, and arranges refunds.",
        instructions="You are a shop's support agent. Use the tools to answer about orders. Be brief.",
        tools=[list_orders, find_order, refund],
        budget=Budget(steps=10),
        access="authenticated",
        subjects=lambda user: user.orders.all(),
    )
)

# With `support`, it makes the group that seed.py creates.
register(
    Agent(
        name="greeter",
        description="Welcomes customers, and knows the opening hours.",
        instructions="You greet a shop's customers. It opens from 9 to 5. Hand anything about an order to support.",
        access="authenticated",
    )
)
