from django.contrib.auth.models import Permission, User

from agentkit import groups
from agentkit.models import AgentGroup
from example_project.shop.models import Order

PASSWORD = "demo"
ORDERS = [
    ("A100", "blue kettle", "39.00", "on its way"),
    ("A101", "desk lamp", "64.50", "delivered"),
    ("A102", "wool blanket", "120.00", "being packed"),
]


def seed() -> tuple[User, User]:
    """A customer with three orders, and a member of staff who may approve refunds and take over a conversation."""
    customer = _user("customer")
    staff = _user("staff", is_staff=True)
    staff.user_permissions.set(Permission.objects.filter(content_type__app_label__in=["agentkit", "shop"]))
    for number, item, total, status in ORDERS:
        fields = {"customer": customer, "item": item, "total": total, "status": status}
        Order.objects.get_or_create(number=number, defaults=fields)
    return customer, staff


def seed_group(customer: User) -> AgentGroup:
    """A front desk: the greeter answers first, and hands off to support."""
    return AgentGroup.objects.filter(created_by=customer).first() or groups.create(
        ["greeter", "support"],
        description="The shop's front desk.",
        manager_config={"manager_type": "swarm"},
        by=customer,
    )


def _user(name: str, *, is_staff: bool = False) -> User:
    user = User.objects.filter(username=name).first()
    return user or User.objects.create_user(name, f"{name}@example.com", PASSWORD, is_staff=is_staff)
