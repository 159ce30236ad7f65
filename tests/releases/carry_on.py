"""Migrates a stored database, and finishes the turns that it was left in the middle of."""

import sys

from tests.releases.project import set_up

set_up(sys.argv[1])

from django.contrib.auth.models import User
from django.core.management import call_command

import agentkit
from agentkit import testing
from agentkit.models import Turn
from agentkit.toolkits import Memory, TaskBoard

call_command("migrate", verbosity=0)
customer = User.objects.get(username="customer")
staff = User.objects.get(username="staff")
with testing.ScriptedModel(then="Done.") as model:
    testing.approve_as(staff, Turn.objects.get(status="waiting"))
    assert [text for _, text in model.prompts[-1].messages if text][:1] == ["Where is A100?"]
    # The shop's refund runs in the background, so its result comes in an outcome turn.
    assert "Refunded $10.00 of order A101." in model.prompts[-1].messages[-1][1]
    assert agentkit.run(customer.agentkit_conversations.get(group__isnull=False), "Again").output_text == "Done."
assert {turn.status for turn in Turn.objects.all()} == {"completed"}
assert Memory(owner=customer).get("colour") == "blue"
assert TaskBoard("work", owner=customer).load().get(1).subject == "Pack A102"
