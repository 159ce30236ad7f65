from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Annotated

from django.conf import settings
from django.contrib.auth.models import User
from django.core.mail import EmailMessage
from django.db.models import QuerySet
from django.urls import reverse
from pydantic import Field

from agentkit import (
    Agent,
    Approval,
    Budget,
    Source,
    ToolContext,
    ToolError,
    ToolOutput,
    Wait,
    listen,
    may_decide,
    register,
    signals,
    tool,
)
from agentkit.models import ToolExecution
from agentkit.toolkits import HandOff, ViewSetTools
from example_project.shop import carrier
from example_project.shop.api import OrderViewSet
from example_project.shop.models import RETURNS_POLICY, Order

order_tools = ViewSetTools(OrderViewSet).tools("list", "retrieve", "invoice")


def _order(orders: QuerySet[Order], number: str) -> Order:
    if order := orders.filter(number__iexact=number.strip(" #")).first():
        return order
    raise ToolError(f"This customer has no order {number}.")


@tool(effect="read")
def returns_policy() -> ToolOutput:
    """Look up the shop's rules for sending things back."""
    return ToolOutput(RETURNS_POLICY, sources=[Source(title="Returns policy", url=reverse("returns-policy"))])


def describe_refund(ctx: ToolContext, number: str, amount: Decimal) -> str:
    order = _order(ctx.user.orders.all(), number)
    return f"Refund ${amount:.2f} of {order.number} ({order.item}, ${order.total}) to {ctx.user}"


@tool(
    effect="atomic",
    background=True,
    approval=Approval(permission="shop.approve_refund", summary=describe_refund, preview=True, editable=["amount"]),
)
def refund(ctx: ToolContext, number: str, amount: Annotated[Decimal, Field(gt=0, decimal_places=2)]) -> str:
    """Refund part or all of an order. A member of staff approves it first."""
    order = _order(ctx.user.orders.select_for_update(), number)
    if amount > order.refundable():
        raise ToolError(f"Only ${order.refundable()} of order {order.number} is left to refund.")
    order.refunds.create(amount=amount)
    return f"Refunded ${amount:.2f} of order {order.number}."


@dataclass
class Label:
    tracking_number: str


@tool(effect="idempotent")
def get_return_label(ctx: ToolContext, number: str) -> Wait:
    """Get a label from the carrier, with which the customer can send an order back."""
    carrier.request_label(_order(ctx.user.orders.all(), number).number, reference=ctx.idempotency_key)
    return Wait(timeout=timedelta(minutes=5), expects=Label)


@tool(effect="read", background=True)
def remind(about: str, seconds: Annotated[int, Field(ge=0, le=366 * 86400)]) -> Wait:
    """Remind the customer of something, this many seconds from now."""
    return Wait(timeout=seconds, on_timeout=f"It is time for the reminder: {about}")


@listen(signals.approval_requested, agent="support")
def email_staff(execution: ToolExecution, idempotency_key: str) -> None:
    approvers = [user for user in User.objects.filter(is_staff=True) if may_decide(user, execution)]
    EmailMessage(
        subject="A refund needs your approval",
        body=f"{execution.summary}\n\n{settings.SHOP_ADDRESS}{reverse('admin:agentkit_approvalspage_changelist')}",
        to=[user.email for user in approvers],
        # After a crash it may be sent again. With the same id, a mail program can tell that it is the same.
        headers={"Message-ID": f"<{idempotency_key}@example.com>"},
    ).send()


register(
    Agent(
        name="support",
        description="Answers questions about orders, and arranges refunds, returns and reminders.",
        instructions="You are a shop's support agent. Use the tools to answer about orders. Be brief.",
        tools=[*order_tools, returns_policy, refund, get_return_label, remind],
        toolkits=[HandOff(timeout=timedelta(minutes=10))],
        budget=Budget(steps=10),
        access="authenticated",
        subjects=lambda user: user.orders.all(),
        allow_edits=True,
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
