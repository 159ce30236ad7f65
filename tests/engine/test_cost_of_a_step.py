"""Counts, never times."""

import pytest
from django.db import connection, reset_queries
from django.test.utils import CaptureQueriesContext

import agentkit
from agentkit import Budget, tool
from tests.engine.counting import garbage, python_steps
from tests.support.provider import call


@pytest.fixture
def count_a_step(agent, model, owner):
    """COMMIT, WITH, SELECT, INSERT and UPDATE, which must be the same in a turn's last step as in its first."""

    def count(steps):
        marks = []
        mark = tool(lambda: marks.append(len(connection.queries_log)), name="mark")
        bot = agent(mark, budget=Budget(steps=steps + 2, tool_calls=steps + 1))
        model.will(*[call("mark")] * (steps + 1))
        reset_queries()
        with CaptureQueriesContext(connection) as queries:
            agentkit.run(bot, "hi", owner=owner, tenant="acme").raise_for_status()

        first, last = ([query["sql"].split()[0] for query in queries[a:b]] for a, b in (marks[:2], marks[-2:]))
        assert first == last
        return [first.count(word) for word in ("COMMIT", "WITH", "SELECT", "INSERT", "UPDATE")]

    return count


def test_a_step_takes_two_commits_and_the_same_queries_at_the_hundredth_as_at_the_first(count_a_step):
    expected = {"postgresql": [2, 2, 0, 0, 0], "mysql": [2, 0, 5, 4, 5], "sqlite": [2, 0, 5, 4, 7]}
    assert count_a_step(100) == expected[connection.vendor]


def test_spending_caps_add_no_statement_on_postgresql_and_two_a_commit_each_elsewhere(count_a_step, configure):
    configure(
        PRICES={"fake:m": {"input": "1", "output": "1"}},
        SPENDING_CAPS=[{"PER": per, "PERIOD": "day", "LIMIT": "5"} for per in ("owner", "tenant")],
    )
    expected = {"postgresql": [2, 2, 0, 0, 0], "mysql": [2, 0, 9, 4, 9], "sqlite": [2, 0, 9, 4, 11]}
    assert count_a_step(3) == expected[connection.vendor]


def test_under_a_cap_a_late_step_does_not_measure_every_earlier_message_again(agent, model, configure):
    configure(
        PRICES={"fake:m": {"input": "1", "output": "1"}},
        SPENDING_CAPS=[{"PER": "tenant", "PERIOD": "day", "LIMIT": "5"}],
    )
    marks = []
    bot = agent(tool(lambda: marks.append(counts.lines), name="mark"), budget=Budget(steps=70, tool_calls=70))
    model.will(*[call("mark")] * 60)
    with python_steps() as counts:
        agentkit.run(bot, "hi", tenant="acme").raise_for_status()
    assert marks[-1] - marks[-2] < 1.2 * (marks[2] - marks[1])


@pytest.mark.parametrize("alias", ["chat", "responses", "claude"])
def test_a_turn_that_has_ended_is_freed_without_a_garbage_collection(agent, model, owner, configure, alias):
    configure(
        PRICES={f"{alias}:m": {"input": "1", "output": "1"}},
        SPENDING_CAPS=[{"PER": "tenant", "PERIOD": "day", "LIMIT": "5"}],
    )
    effects = ("read", "atomic", "idempotent", "external")
    tools = [tool(lambda: 1, name=effect, effect=effect) for effect in effects]
    bot = agent(*tools, model=f"{alias}:m", middleware=[lambda ctx, request, get_reply: get_reply(request)])
    model.will("Warmed up.", *map(call, effects), [call("read"), call("read")], "Done.")
    agentkit.run(bot, "hi").raise_for_status()
    with garbage() as left:
        assert agentkit.run(bot, "hi", owner=owner, tenant="acme").output_text == "Done."
    assert left == set()
