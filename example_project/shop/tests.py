"""How a project tests its own agents: with `agentkit.testing` alone, and no broker or network."""

from decimal import Decimal

from django.test import TestCase

import agentkit
from agentkit import testing
from agentkit.exceptions import ModelError, NotAllowed
from agentkit.testing import ScriptedModel, call
from example_project.shop.models import Refund
from example_project.shop.seed import seed, seed_group


class SupportTests(TestCase):
    @classmethod
    def setUpTestData(cls):
        cls.customer, cls.staff = seed()

    def setUp(self):
        self.enterContext(testing.forbid_real_models())
        self.model = self.enterContext(ScriptedModel())

    def ask_for_a_refund(self, amount="10"):
        self.model.will(call("refund", number="A101", amount=amount), lambda prompt: prompt.results[0])
        return agentkit.run("support", "My lamp is scratched.", owner=self.customer)

    def test_it_looks_an_order_up(self):
        self.model.will(ModelError("overloaded", transient=True), call("find_order", number="a100"), "It is coming.")
        turn = agentkit.send(agentkit.start("support", owner=self.customer), "Where is my kettle?")
        testing.run_queued()
        testing.assert_completed(turn, containing="coming")
        assert testing.assert_called(turn, "find_order").result["status"] == "on its way"

    def test_it_cannot_see_another_customers_order(self):
        self.model.will(call("find_order", number="A100"), "Sorry.")
        agentkit.run("support", "Where is A100?", owner=self.staff)
        assert self.model.prompts[-1].results == ["Error: This customer has no order A100."]

    def test_a_refund_waits_for_staff(self):
        turn = self.ask_for_a_refund()
        with self.assertRaises(NotAllowed):  # noqa: PT027
            testing.approve_as(self.customer, turn)
        testing.deny_as(self.staff, turn, "It was fine when it left.")
        testing.assert_not_called(turn, "refund")
        testing.assert_completed(turn, containing="It was fine")

    def test_a_refund_happens_once_although_its_worker_dies(self):
        turn = self.ask_for_a_refund()
        testing.approve_as(self.staff, turn, run=False)
        testing.crash(at_step=1)
        testing.recover()
        testing.assert_completed(turn, containing="Refunded $10.00")
        assert [refund.amount for refund in Refund.objects.all()] == [Decimal(10)]

    def test_no_more_is_refunded_than_was_paid(self):
        turn = self.ask_for_a_refund("1000")
        testing.approve_as(self.staff, turn)
        testing.assert_completed(turn, containing="Only $64.50")

    def test_the_front_desk_hands_off_to_support(self):
        self.model.will(call("hand_off", to="support", say="One for support."), "How can I help?")
        turn = agentkit.run(seed_group(self.customer), "About my order", owner=self.customer)
        assert [message.agent_name for message in turn.messages.all()] == ["", "greeter", "support"]
