"""Counts, never times."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

import agentkit
from agentkit import Budget, tool
from tests.support.provider import call


def test_a_step_takes_two_commits_and_the_same_queries_at_the_hundredth_as_at_the_first(agent, model, owner):
    marks = []
    bot = agent(
        tool(lambda: marks.append(len(connection.queries_log)), name="mark"), budget=Budget(steps=102, tool_calls=101)
    )
    model.will(*[call("mark")] * 101)
    with CaptureQueriesContext(connection) as queries:
        agentkit.run(bot, "hi", owner=owner).raise_for_status()

    first, last = ([query["sql"].split()[0] for query in queries[a:b]] for a, b in (marks[:2], marks[-2:]))
    assert first == last
    counts = [first.count(word) for word in ("COMMIT", "WITH", "SELECT", "INSERT", "UPDATE")]
    expected = {"postgresql": [2, 2, 0, 0, 0], "mysql": [2, 0, 5, 4, 5], "sqlite": [2, 0, 5, 4, 7]}
    assert counts == expected[connection.vendor]


def test_an_api_list_takes_the_same_queries_however_many_rows(api, chat, agent, model, owner):
    agent(tool(lambda: 1, name="one"))

    def counts():
        model.will([call("one")] * (1 + 2 * chat.turns.count()))
        turn = agentkit.run(chat, "hi")
        agentkit.start("bot", owner=owner, subject=owner)
        for path in ("conversations", "turns", f"conversations/{chat.pk}/messages", f"turns/{turn.pk}/tool-executions"):
            with CaptureQueriesContext(connection) as queries:
                assert api.get(f"/api/{path}/").json()["results"]
            yield len(queries)

    assert list(counts()) == list(counts())


def test_a_reply_with_too_many_calls_runs_none(agent, model, configure):
    configure(MAX_CALLS_A_REPLY=2)
    model.will([call("one")] * 3)
    turn = agentkit.run(agent(tool(lambda: 1, name="one")), "hi")
    assert "MAX_CALLS_A_REPLY" in turn.error["message"]
    assert turn.tool_executions.count() == 0
