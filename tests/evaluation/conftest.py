import pytest

import agentkit
from agentkit import Approval, ToolError, tool
from agentkit.models import ToolExecution
from tests.project.desk.models import Effect
from tests.support.helpers import drain, fresh

ran = []  # every run of a tool's function, whether or not it was rolled back


def acting(name, effect, **options):
    def act(note: str = "", amount: int = 1) -> str:
        ran.append((name, note))
        if effect != "read":
            Effect.objects.create(key=name, note=note)
        if note == "refuse":
            raise ToolError("Not that one.")
        return f"{name} {note} #{len(ran)}"

    return tool(act, name=name, effect=effect, **options)


TOOLS = [
    *(acting(effect, effect) for effect in ("read", "atomic", "idempotent", "external")),
    acting("refund", "atomic", approval=Approval(permission="desk.approve", editable=["amount"])),
    acting("later", "external", background=True),
]


@pytest.fixture(autouse=True)
def _bot_has_tools(agent):
    ran.clear()
    agent(*TOOLS)


@pytest.fixture
def stored(chat, model, staff):
    """Runs a turn for real, approving what it asks for. `stored(step, ..., answer)`."""

    def stored(*steps, said="hi", conversation=chat, changes=None, **options):
        model.will(*steps)
        turn = agentkit.send(conversation, said, **options)
        drain()
        while execution := ToolExecution.objects.awaiting_decision().first():
            agentkit.approve(execution, by=staff, arguments=changes)
            drain()
        ran.clear()
        return fresh(turn)

    return stored


def only(run):
    return run.results.get()


def is_short(original, replayed):
    return len(replayed.output_text) < 10


def breaks(original, replayed):
    raise RuntimeError("no good")
