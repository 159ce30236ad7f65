"""A TURN_CONTEXT that opens a transaction, as row-level security needs."""

from contextlib import suppress

import pytest
from django.db import Error, connection, transaction

import agentkit
from agentkit import ToolError, tool
from agentkit.models import ToolExecution
from tests.project.desk.models import Effect
from tests.project.hooks import under_row_level_security
from tests.support.helpers import in_thread, statuses
from tests.support.provider import call
from tests.support.turns import by_input
from tests.tenants.turns import postgresql, run, write

pytestmark = [postgresql, pytest.mark.usefixtures("policy")]


def test_an_external_calls_start_is_committed_before_it_runs(agent, model):
    agent(tool(lambda: in_thread(lambda: ToolExecution.objects.get().status).result(30), name="look"))
    model.will(call("look"))

    assert run(tenant="north").tool_executions.get().result == "running"


@pytest.mark.parametrize(("effect", "kept"), [("external", ["written"]), ("atomic", [])])
def test_a_tool_that_raises_keeps_its_writes_unless_it_is_atomic(policy, agent, model, effect, kept):
    def act():
        write()
        raise ToolError("No.")

    agent(tool(act, effect=effect))
    model.will(call("act"))

    assert statuses(run(tenant="north")) == ["failed"]
    assert policy("north") == kept


@pytest.mark.parametrize("mistake", [lambda: write(None), lambda: connection.cursor().execute("SELECT 1 / 0")])
@pytest.mark.parametrize(("effect", "status"), [("external", "interrupted"), ("atomic", "failed")])
def test_a_tool_whose_writes_were_rolled_back_has_not_completed(policy, agent, model, mistake, effect, status):
    def act():
        write()
        with suppress(Error):
            mistake()

    agent(tool(act, effect=effect))
    model.will(call("act"))

    assert statuses(run(tenant="north")) == [status]
    assert policy("north") == []


def test_an_external_tool_whose_writes_cannot_commit_is_interrupted(agent, model):
    agent(tool(lambda: Effect.objects.create(conversation_id="conv_gone").note, name="act"))
    model.will(call("act"))

    assert statuses(run(tenant="north")) == ["interrupted"]


def test_a_nested_turn_commits_what_its_tool_has_written(policy, agent, model):
    @tool
    def outer():
        write("before")
        agentkit.run("bot", "Inner", tenant="north")

    agent(outer, tool(lambda: in_thread(policy, "north").result(30), name="look"))
    model.default = by_input(Go=[call("outer")], Inner=[call("look")])

    run(tenant="north")

    assert ToolExecution.objects.get(tool_name="look").result == ["before"]


def test_a_contexts_own_commit_hook_runs_once_each_time_it_is_entered(turn_context, agent, model):
    entries = []
    commits = []

    @turn_context
    def with_hook(turn):
        entries.append(turn)
        assert len(entries) < 50
        with under_row_level_security(turn):
            transaction.on_commit(lambda: commits.append(turn))
            yield

    agent(tool(write))
    model.will(call("write"))

    assert statuses(run(tenant="north")) == ["completed"]
    assert commits == entries
