"""Sending turns to real workers, and waiting for what becomes of them."""

import agentkit
from agentkit.engine.locks import locked_turn
from agentkit.engine.transitions import turns
from agentkit.models import Turn
from agentkit.sql import transactions
from tests.project.desk.models import Effect
from tests.support.helpers import eventually, fresh


def until(condition, seconds=60):
    """Like `eventually`, but it leaves the processor to the workers."""
    return eventually(condition, seconds, pause=0.05)


def send(text="Go", agent="worker", **options):
    return agentkit.send(agentkit.start(agent, **options), text)


def abandoned_turn(**options):
    """What a worker leaves if it dies just after its claim."""
    with transactions.atomic(), locked_turn(send(**options).pk) as turn:
        turns.claim(turn, 600)
    return turn


def ended(turn, seconds=60):
    until(lambda: fresh(turn).has_ended, seconds)
    return fresh(turn)


def all_ended():
    until(lambda: not Turn.objects.unended().exists(), seconds=100)
    return list(Turn.objects.all())


def by_input(**scripts):
    """A model that works through the steps listed under the user's last words, and then says "Done."."""

    def reply(prompt):
        steps = [*scripts.get(prompt.texts("user")[-1], ()), "Done."]
        return steps[min(len(prompt.results), len(steps) - 1)]

    return reply


def effects(note):
    """The idempotency key of each effect that left this note."""
    return list(Effect.objects.filter(note=note).values_list("key", flat=True))


def reasons(turn):
    return [entry["reason"] for entry in fresh(turn).timeline if "reason" in entry]
