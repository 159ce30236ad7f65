"""Tools and replies that the tests of several clients use."""

from dataclasses import dataclass

from agentkit import Approval, Wait, tool
from agentkit.models import Turn
from tests.project.desk.agents import act
from tests.support.helpers import eventually
from tests.support.provider import Reply, call

LOOK = Reply(["Let me ", "see."], [call("read", note="A1")], reasoning="Hm.")
LOOKED = [("reasoning", "Hm."), ("assistant", "Let me see."), ("call", "read", {"note": "A1"}), ("tool", "did A1")]
confirm = tool(act, name="confirm", effect="atomic", approval=Approval(expires_after=3600))


@dataclass
class Place:
    city: str


@tool(effect="read")
def locate(precision: str = "city") -> Wait:
    return Wait(3600, expects=Place, by="client")


def say_results(prompt):
    return " ".join(prompt.results)


def settled(turn):
    eventually(Turn.objects.filter(pk=turn.pk, status__in=["completed", "waiting"]).exists)
    return turn
