"""A turn that is run from inside another of its tenant's needs no room, however deep inside it is."""

import pytest

import agentkit
from agentkit import signals, tool
from agentkit.models import Turn
from tests.support.helpers import cancel_all, drain, in_thread, send_for
from tests.support.provider import call


@pytest.fixture(autouse=True)
def _one_at_a_time(configure):
    configure(MAX_RUNNING_TURNS=1)


def runs(agent_name, **options):
    return tool(lambda: agentkit.run(agent_name, "Do.", **options).status, name="ask", effect="read")


def statuses_after_sending():
    send_for("north")
    try:
        in_thread(drain).result(20)
        return list(Turn.objects.values_list("status", flat=True))
    finally:
        cancel_all(Turn.objects.unended())  # or a deadlock would outlive the test


def test_from_a_receiver_of_an_inner_turns_end(agent, model):
    def title(turn, **_):
        if turn.agent_name == "inner":
            agentkit.run("titler", "A title?", tenant="north")

    agent(name="inner")
    agent(name="titler")
    agent(runs("inner", tenant="north"))
    model.will(call("ask"))
    signals.turn_finished.connect(title)
    try:
        assert statuses_after_sending() == ["completed"] * 3
    finally:
        signals.turn_finished.disconnect(title)


def test_through_a_turn_that_has_no_tenant(agent, model):
    agent(name="last")
    agent(runs("last", tenant="north"), name="shared")
    agent(runs("shared"))
    model.will(call("ask"), call("ask"))
    assert statuses_after_sending() == ["completed"] * 3
