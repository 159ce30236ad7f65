"""Django's connection pool, which each version of Celery treats differently around tasks and forks."""

import pytest
from django.db import connection

from tests.support.helpers import statuses
from tests.support.provider import call
from tests.support.turns import all_ended, by_input, effects, ended, send, until

pytestmark = [pytest.mark.services, pytest.mark.skipif(connection.vendor != "postgresql", reason="needs PostgreSQL")]


def server_processes():
    """One for each connection to this database, other than the test's own."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT pid FROM pg_stat_activity "
            "WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()"
        )
        return {pid for (pid,) in cursor.fetchall()}


def test_turns_run_on_a_pool_that_was_opened_while_the_worker_started(start_worker, pool, model):
    model.works_through([call("read"), call("read"), call("atomic", note="write")], "Done.")
    options = {"pool": {"min_size": 2, "max_size": 8, "timeout": 10}}
    worker = start_worker("--include=tests.workers.query_on_import", pool=pool, database_options=options)

    for _ in range(8):
        send()

    assert [statuses(turn) for turn in all_ended()] == [["completed"] * 3] * 8
    assert len(effects("write")) == 8
    assert [line for line in worker.log.splitlines() if "database error" in line or "ERROR/" in line] == []


def test_a_threads_worker_keeps_its_pool_from_one_task_to_the_next(start_worker, model, gate):
    size = 6
    model.default = by_input(Hold=[call("external", gate=gate.path)])
    start_worker(pool="threads", database_options={"pool": {"min_size": size, "max_size": size}})
    send("Hold")
    until(gate.entrants)
    until(lambda: len(server_processes()) >= size)
    before = server_processes()

    ended(send())

    assert len(before & server_processes()) >= size - 1  # one may have been the sweeper's own
