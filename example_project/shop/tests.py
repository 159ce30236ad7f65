"""How a project tests its own agents: with `agentkit.testing` alone, and no broker or network."""

import json
from datetime import timedelta
from decimal import Decimal

from django.conf import settings
from django.core import mail
from django.test import TestCase, override_settings

import agentkit
from agentkit import testing
from agentkit.exceptions import ModelError, NotAllowed
from agentkit.testing import ScriptedModel, call
from example_project.shop import carrier
from example_project.shop.models import Refund
from example_project.shop.seed import seed, seed_group


@override_settings(STORAGES={**settings.STORAGES, "default": {"BACKEND": "django.core.files.storage.InMemoryStorage"}})
class SupportTests(TestCase):
    @classmethod
    def setUpTestData(cls):
        cls.customer, cls.staff = seed()

    def setUp(self):
        self.enterContext(testing.forbid_real_models())
        self.model = self.enterContext(ScriptedModel(then=lambda prompt: prompt.messages[-1][1]))

    def ask_for_a_refund(self, amount="10"):
        self.model.will(call("refund", number="A101", amount=amount))
        return agentkit.run("support", "My lamp is scratched.", owner=self.customer)

    def test_it_looks_an_order_up(self):
        self.model.will(
            ModelError("overloaded", transient=True), call("order_retrieve", number="A100"), "It is coming."
        )
        turn = agentkit.send(agentkit.start("support", owner=self.customer), "Where is my kettle?")
        testing.run_queued()
        testing.assert_completed(turn, containing="coming")
        assert testing.assert_called(turn, "order_retrieve").result["status"] == "on its way"

    def test_it_cannot_see_another_customers_order(self):
        self.model.will(call("order_retrieve", number="A100"), "Sorry.")
        agentkit.run("support", "Where is A100?", owner=self.staff)
        assert self.model.prompts[-1].results[0].startswith("Error: There is no such thing")

    def test_an_invoice_is_a_file_that_only_the_customer_can_download(self):
        self.model.will(call("order_invoice", number="A101"), "Here it is.")
        turn = agentkit.run("support", "The invoice for my lamp, please.", owner=self.customer)
        address = f"/chat/attachments/{turn.attachments.get().pk}/"
        self.client.force_login(self.customer)
        assert self.client.get(address).getvalue() == self.client.get("/shop/orders/A101/invoice/").content
        assert b"desk lamp: $64.50" in self.client.get(address).getvalue()
        self.client.force_login(self.staff)
        assert self.client.get(address).status_code == 404

    def test_the_returns_policy_is_cited(self):
        self.model.will(call("returns_policy"), "Within 30 days.")
        turn = agentkit.run("support", "Can I send things back?", owner=self.customer)
        (source,) = testing.assert_called(turn, "returns_policy").sources
        self.assertContains(self.client.get(source["url"]), "30 days")

    def test_a_refund_waits_for_staff_who_are_emailed(self):
        turn = testing.assert_completed(self.ask_for_a_refund(), containing="submitted")
        testing.run_queued()
        (email,) = mail.outbox
        assert email.to == [self.staff.email]
        assert email.body.startswith("Refund $10.00 of A101 (desk lamp, $64.50) to customer")
        with self.assertRaises(NotAllowed):  # noqa: PT027
            testing.approve_as(self.customer, turn)
        refund = testing.deny_as(self.staff, turn, "It was fine when it left.")
        testing.assert_not_called(turn, "refund")
        testing.assert_completed(refund.outcome_turn, containing="It was fine")

    def test_a_refund_happens_once_as_edited_although_its_worker_dies(self):
        turn = self.ask_for_a_refund()
        testing.approve_as(self.staff, turn, arguments={"amount": "7.50"}, run=False)
        testing.crash(at_step=1)
        testing.recover()
        testing.assert_completed(testing.assert_called(turn, "refund").outcome_turn, containing="Refunded $7.50")
        assert [refund.amount for refund in Refund.objects.all()] == [Decimal("7.50")]

    def test_staff_are_not_asked_to_refund_more_than_was_paid(self):
        testing.assert_completed(self.ask_for_a_refund("1000"), containing="Only $64.50")
        testing.run_queued()
        assert mail.outbox == []

    def test_a_return_label_comes_from_the_carriers_webhook(self):
        self.model.will(call("get_return_label", number="A101"))
        turn = agentkit.run("support", "I want to send the lamp back.", owner=self.customer)
        event = {"reference": turn.tool_executions.get().pk, "label": {"tracking_number": "RET-1"}}
        body = json.dumps(event).encode()

        def post(signature):
            return self.client.post("/carrier/webhook/", body, "application/json", headers={"X-Signature": signature})

        assert post("forged").status_code == 403
        assert [post(carrier.signature_of(body)).status_code for _ in range(2)] == [204, 204]
        testing.run_queued()
        testing.assert_completed(turn, containing="RET-1")

    def test_a_reminder_comes_when_it_is_due(self):
        self.model.will(call("remind", about="the parcel", seconds=3 * 86400))
        conversation = agentkit.run("support", "Remind me in three days.", owner=self.customer).conversation
        testing.run_queued()
        testing.fast_forward(timedelta(days=2))
        assert conversation.turns.count() == 1
        testing.fast_forward(timedelta(days=1))
        testing.assert_completed(conversation.turns.last(), containing="the parcel")

    def test_the_front_desk_hands_off_to_support(self):
        self.model.will(call("hand_off", to="support", say="One for support."), "How can I help?")
        turn = agentkit.run(seed_group(self.customer), "About my order", owner=self.customer)
        assert [message.agent_name for message in turn.messages.all()] == ["", "greeter", "support"]
