"""Makes two shops, asks for refunds over the API, and prints what each shop's schema then holds."""

# ruff: noqa: E402

import json
from collections import Counter

import django

django.setup()

from django.contrib.auth.models import User
from django.core.management import call_command
from django_tenants.utils import schema_context
from rest_framework.test import APIClient

import agentkit
from agentkit.models import ToolExecution, Turn
from tests.support.helpers import eventually
from tests.tenants.shops.customers.models import Domain, Shop
from tests.tenants.shops.orders.models import Order, Refund

SHOPS = ("north", "south")


def open_shops():
    call_command("migrate_schemas", shared=True, run_syncdb=True, verbosity=0)
    for name in SHOPS:
        shop = Shop(schema_name=name)
        shop.save(verbosity=0)
        Domain.objects.create(tenant=shop, domain=f"{name}.test")
    call_command("migrate_schemas", tenant=True, run_syncdb=True, verbosity=0)
    for name in SHOPS:
        with schema_context(name):
            Order.objects.create(pk=1, shop=name)


def send(user, shop, text):
    api = APIClient(headers={"Host": f"{shop}.test"})
    api.force_authenticate(user)
    conversation = api.post("/conversations/", {"agent": "cashier", "subject": "1"}, format="json").json()
    response = api.post(f"/conversations/{conversation['id']}/turns/", {"input": text}, format="json")
    assert response.status_code < 300, response.content


def wait_for_turns():
    eventually(lambda: not Turn.objects.unended().exists(), 60, pause=0.1)


def refunds_of(shop):
    with schema_context(shop):
        return Counter(Refund.objects.values_list("note", flat=True))


call_command("check", "--tag=agentkit", verbosity=0)
open_shops()
customer = User.objects.create(username="customer")
for text in ("refund", "pay") * 10:
    for shop in SHOPS:
        send(customer, shop, text)
wait_for_turns()
send(customer, "south", "refund_late")
eventually(ToolExecution.objects.filter(late_outcome__isnull=False).exists, pause=0.1)
with schema_context("north"):
    agentkit.run("cashier", "pay", subject=Order.objects.get(), tenant="north")
    Refund.objects.create(note="the caller is still in north")
print(json.dumps({shop: refunds_of(shop) for shop in SHOPS}))
