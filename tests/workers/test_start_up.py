import pytest

from tests.support.turns import until

pytestmark = pytest.mark.services


def test_a_worker_logs_a_misspelt_setting(start_worker, configure):
    configure(TENANT_SETINGS="tests.project.hooks.settings_for")
    worker = start_worker(pool="threads")
    until(lambda: "Did you mean 'TENANT_SETTINGS'?" in worker.log)
    assert "agentkit.E001" in worker.log
