import pytest

import agentkit
from agentkit import Approval, Budget, ToolError, tool
from agentkit.exceptions import ConfigurationError
from tests.engine.counting import database_work
from tests.project.desk.models import Effect
from tests.support.helpers import at_every_commit, drain
from tests.support.provider import Raw, call


def pay(amount: int):
    """Pay them."""
    Effect.objects.create(note=str(amount))
    if amount < 0:
        raise ToolError("The bank refused.")


def pays(*amounts):
    return [call("pay", amount=amount) for amount in amounts]


def outcomes(turn):
    return [each.error["code"] if each.error else each.status for each in turn.tool_executions.all()]


@pytest.mark.parametrize("effect", ["external", "read"])
def test_only_calls_that_ran_count_and_the_next_turn_starts_afresh(agent, model, chat, effect):
    agent(tool(pay, max_calls=3, effect=effect))
    model.will(pays("x", -1), pays(1, "x", 2, 3), pays(4), "ok", pays(5))

    first = agentkit.run(chat, "hi")
    second = agentkit.run(chat, "again")

    invalid = "invalid_arguments"
    refused = "max_calls"
    assert outcomes(first) == [invalid, "tool_error", "completed", invalid, "completed", refused, refused]
    assert outcomes(second) == ["completed"]
    offered = model.prompts[0].body["tools"][0]["function"]
    assert offered["description"] == "Pay them.\n\nIt can be called at most 3 times in one turn."
    assert "at most 3 times in one turn" in model.prompts[3].results[-1]


def test_nobody_is_asked_about_a_call_past_the_limit_and_a_denied_one_is_not_counted(agent, model, chat, owner):
    agent(tool(pay, max_calls=1, approval=Approval()))
    model.will(pays(1, 2), pays(3), pays(4))

    turn = agentkit.run(chat, "hi")
    assert outcomes(turn) == ["awaiting_approval", "max_calls"]
    agentkit.deny(turn.tool_executions.first(), by=owner)
    drain()
    agentkit.approve(turn.tool_executions.last(), by=owner)
    drain()

    assert outcomes(turn) == ["denied", "max_calls", "completed", "max_calls"]


def test_a_retry_does_not_reset_it(agent, model, chat):
    agent(tool(pay, max_calls=1))
    model.will(pays(1), Raw(401), pays(2))

    turn = agentkit.retry(agentkit.run(chat, "hi"))
    drain()

    assert outcomes(turn) == ["completed", "max_calls"]


@pytest.mark.slow
def test_a_summary_does_not_reset_it(agent, model, chat):
    script = iter([pays(1), *[call("read")] * 6, pays(2), "ok"])
    model.default = lambda prompt: next(script) if prompt.tools else "A summary."
    agent(tool(pay, max_calls=1), tool(lambda: "x" * 3000, name="read"), context_window=4000, budget=Budget(steps=40))

    turn = agentkit.run(chat, "hi")

    assert turn.messages.filter(kind="summary").exists()
    assert outcomes(turn)[-1] == "max_calls"


@pytest.mark.slow
@pytest.mark.parametrize(("effect", "fault"), [("atomic", "crash-before"), ("external", "crash-after")])
def test_it_holds_with_a_crash_at_any_commit(agent, model, effect, fault):
    agent(tool(pay, max_calls=2, effect=effect))
    model.works_through(pays(1), pays(2, 3), "", pays(4), "ok")

    for turn in at_every_commit(lambda: agentkit.send(agentkit.start("bot"), "hi"), fault):
        assert outcomes(turn)[2:] == ["max_calls", "max_calls"]
        assert Effect.objects.count() == outcomes(turn).count("completed")
        assert effect == "external" or Effect.objects.count() == 2


def test_a_limit_costs_no_query_while_its_tool_is_not_called(agent, model):
    def queries(**options):
        bot = agent(tool(pay, **options), tool(lambda: 1, name="other"))
        model.will(call("other"), "ok")
        with database_work() as counts:
            agentkit.run(bot, "hi")
        return counts.queries

    queries()
    assert queries(max_calls=1) == queries()


@pytest.mark.parametrize("value", [0, -1, 1.5, True, "2"])
def test_it_must_be_a_positive_whole_number(value):
    with pytest.raises(ConfigurationError, match="whole number of at least 1"):
        tool(pay, max_calls=value)
