"""A worker's sweeps around an outage of the database, taken one at a time in this process."""

import pytest
from django.db import OperationalError, connection

from agentkit import worker
from tests.support.helpers import age, fresh
from tests.support.turns import abandoned_turn

pytestmark = pytest.mark.services


def refuse(*_):
    raise OperationalError("the database is down")


def test_the_first_sweep_after_an_outage_gives_late_heartbeats_time_to_catch_up():
    turn = abandoned_turn()
    age()
    with connection.execute_wrapper(refuse):
        worker._sweep()

    worker._sweep()
    assert fresh(turn).status == "running"

    worker._sweep()
    assert fresh(turn).status == "pending"
