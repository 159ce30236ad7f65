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
    assert (first[0] in ("BEGIN", "SET"), first.count("COMMIT"), first.count("SELECT")) == (
        True,
        2,
        1 if connection.vendor == "postgresql" else 5,
    )
    assert (
        first.count("INSERT") + first.count("UPDATE") == {"postgresql": 2, "mysql": 9, "sqlite": 11}[connection.vendor]
    )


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
    assert ("MAX_CALLS_A_REPLY" in turn.error["message"], turn.tool_executions.count()) == (True, 0)
