import pytest

from tests.support.provider import call
from tests.support.turns import ended, send, until

pytestmark = pytest.mark.services


def test_a_worker_logs_a_misspelt_setting(start_worker, configure):
    configure(TENANT_SETINGS="tests.project.hooks.settings_for")
    worker = start_worker(pool="threads")
    until(lambda: "Did you mean 'TENANT_SETTINGS'?" in worker.log)
    assert "agentkit.E001" in worker.log


def test_garbage_collections_leave_out_what_a_worker_made_as_it_started(start_worker, agent, model):
    agent(name="collector")
    model.will(call("look"), "Done.")
    start_worker("--include=tests.workers.collector", pool="threads")
    assert ended(send(agent="collector")).tool_executions.get().result == ["new"]
