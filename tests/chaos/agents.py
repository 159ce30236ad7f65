"""What only the chaos run has: two agents that wait, and a listener. The run and its workers both import this."""

import time

from agentkit import Agent, Approval, ToolContext, Wait, listen, register, signals, tool
from agentkit.toolkits import HandOff
from tests.project.desk.agents import TOOLS, act
from tests.project.desk.models import Effect

TIMED_OUT = "Nobody answered."


def ask(ctx: ToolContext, note: str, seconds: float, patience: float) -> Wait:
    """It takes a while, so that some answers come before it returns."""
    act(ctx, note, seconds)
    return Wait(patience, expects=int, on_timeout=TIMED_OUT)


register(
    Agent(
        name="waiter",
        toolkits=[HandOff()],
        tools=[
            *TOOLS,
            tool(ask, effect="idempotent"),
            tool(ask, name="ask_later", effect="atomic", background=True),
            tool(act, name="external_later", effect="external", background=True),
            tool(
                act,
                name="refund_later",
                effect="atomic",
                background=True,
                approval=Approval(permission="desk.approve", preview=True, summary=lambda note: note),
            ),
        ],
    )
)

register(Agent(name="patient", model=lambda ctx: "fake:m", tools=lambda ctx: TOOLS, outage_timeout=4))


@listen(signals.turn_finished, effect="atomic")
def note_the_end(turn):
    Effect.objects.create(note=heard(turn))
    time.sleep(0.01)


def heard(turn):
    return f"heard {turn.pk}"
