import pytest
from django.db import connection

from tests.project.desk.models import Ticket
from tests.support.helpers import assert_sound, fresh, statuses
from tests.support.processes import PgBouncer, database_url
from tests.support.provider import call
from tests.support.turns import all_ended, send

pytestmark = [pytest.mark.services, pytest.mark.skipif(connection.vendor != "postgresql", reason="needs PostgreSQL")]


def test_turns_run_through_pgbouncer_in_transaction_mode(start_worker, model):
    model.works_through(call("read"), call("atomic"), call("external"), "Done.")
    ticket = Ticket.objects.create()
    with PgBouncer(database_url()) as pooler:
        worker = start_worker(pool="threads", slots=6, database_url=pooler.url)
        for _ in range(12):
            send(subject=ticket)
            send()

        assert [(turn.status, statuses(turn)) for turn in all_ended()] == [("completed", ["completed"] * 3)] * 24
        assert "database error" not in worker.log
    assert fresh(ticket).count == 12 * 3
    assert_sound()
