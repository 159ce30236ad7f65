"""A TURN_CONTEXT that only activates a language."""

import pytest
from django.utils import translation
from django.utils.translation import trans_real

from agentkit import Budget, tool
from tests.support.provider import Raw, call
from tests.tenants.turns import run


@pytest.fixture
def german(monkeypatch):
    """No translations are included, so these stand for a project's."""
    monkeypatch.setattr(trans_real.translation("de"), "gettext", lambda message: f"Auf Deutsch: {message}")


@pytest.fixture(params=["from the turn", "from the database"])
def in_owners_language(request, turn_context, owner):
    @turn_context
    def context(turn):
        if request.param == "from the database":
            owner.refresh_from_db()
        with translation.override("de"):
            yield


@pytest.mark.usefixtures("german", "in_owners_language")
@pytest.mark.parametrize("timeout", [None, 30])
def test_tools_and_a_turns_error_are_in_the_language(agent, model, timeout):
    act = tool(lambda: translation.get_language(), name="act", effect="atomic", timeout=timeout)
    agent(act, budget=Budget(tool_calls=1))
    model.will([call("act"), call("act")])

    turn = run()

    assert turn.tool_executions.first().result == "de"
    assert turn.error["message"] == "Auf Deutsch: The turn used up its 1 tool calls."


@pytest.mark.usefixtures("german", "in_owners_language")
def test_a_models_failure_is_told_in_the_language(model):
    model.will(Raw(401))

    assert run().error["message"].startswith("Auf Deutsch")


def test_a_context_that_leaves_the_database_alone_is_entered_once_for_a_claim(turn_context, agent, model):
    entries = []

    @turn_context
    def counted(turn):
        entries.append(turn.pk)
        yield

    agent(tool(lambda: None, name="act"), instructions=lambda ctx: "Be brief.")
    model.will(call("act"), call("act"))

    turn = run()

    assert entries == [turn.pk]
