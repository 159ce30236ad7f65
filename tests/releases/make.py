import sys
from pathlib import Path

from tests.releases.project import set_up

set_up(":memory:")

from django.core.management import call_command
from django.db import connection

import agentkit
from agentkit import groups, testing
from agentkit.testing import ScriptedModel, call
from agentkit.toolkits import Memory, TaskBoard
from example_project.shop.seed import seed

call_command("migrate", verbosity=0)
customer, _ = seed()
Memory(owner=customer).set("colour", "blue")
TaskBoard("work", owner=customer).mutate(lambda state: state.create("Pack A102"))
with ScriptedModel(call("order_retrieve", number="A100"), "It is on its way.", "Hello.", "Hello too."):
    conversation = agentkit.run("support", "Where is A100?", owner=customer).conversation
    agentkit.run(groups.create(["greeter", "support"], by=customer), "Hi", owner=customer)
with ScriptedModel(call("refund", number="A101", amount="10")):
    agentkit.send(conversation, "Refund $10 of A101.")
    agentkit.send(conversation, "Any news?")
    testing.run_queued()
Path(sys.argv[1]).write_text("\n".join(connection.connection.iterdump()) + "\n")
