"""What an operator finds after something has gone wrong."""

from datetime import datetime, timedelta

from django.utils import timezone

import agentkit
from agentkit import tool
from agentkit.engine.locks import locked_turn
from agentkit.engine.transitions import turns
from agentkit.exceptions import OutcomeUnknown
from agentkit.models import Conversation, ModelCall, Turn
from tests.support.provider import call
from tests.support.turns import abandoned_turn


def add_calls(count, code=None, **fields):
    """Model calls that have just ended, and failed if there is a code."""
    outcome = {"status": "failed", "error": {"code": code, "message": ""}} if code else {"status": "completed"}
    fields = {"provider": "fake", "model": "m", "completed_at": timezone.now(), **outcome, **fields}
    ModelCall.objects.bulk_create(ModelCall(**fields) for _ in range(count))


@tool
def charge() -> str:
    raise OutcomeUnknown("The bank did not answer.")


CASHIER = agentkit.Agent(name="cashier", tools=[charge], access="authenticated")


def interrupted_call(model, **options):
    model.will(call("charge"), "I am not sure.")
    return agentkit.run(agentkit.register(CASHIER), "Charge me.", **options).tool_executions.get()


def parked_turn():
    with locked_turn(abandoned_turn().pk) as turn:
        turn.write(outage_since=timezone.now())
        turns.park(turn, "outage", timezone.now() + timedelta(days=1))
    return turn


def parked_for(turn):
    return (turn.wake_at - datetime.fromisoformat(turn.timeline[-1]["at"])).total_seconds()


def failed_turns(count, code="provider_unavailable"):
    chats = [Conversation(agent_name="bot", last_turn_sequence=1) for _ in range(count)]
    fields = {"agent_name": "bot", "model": "fake:m", "status": "failed", "error": {"code": code, "message": ""}}
    fields |= {"sequence": 1, "input": "hi", "created_at": timezone.now(), "completed_at": timezone.now()}
    Conversation.objects.bulk_create(chats)
    return Turn.objects.bulk_create(Turn(conversation=chat, **fields) for chat in chats)
