"""A worker that is stopped past its lease, and then carries on as if nothing had happened."""

import pytest
from django.db import connection, transaction

from agentkit.models import Turn
from tests.project.desk.models import Ticket
from tests.support.helpers import assert_sound, fresh, statuses, transcript
from tests.support.provider import call
from tests.support.turns import effects, ended, send, until

pytestmark = [pytest.mark.services, pytest.mark.usefixtures("short_lease")]


def record_of(turn):
    return transcript(turn.conversation), statuses(turn), Turn.objects.values().get(pk=turn.pk)


@pytest.fixture
def outlast_frozen_worker(start_worker, model, gate):
    """Freezes a worker inside a tool, lets another finish the turn, and checks that the first then changes nothing."""

    def outlast(effect, pool, **options):
        model.works_through(call(effect, note="once", gate=gate.path), "Done.")
        frozen = start_worker(pool=pool)
        turn = send(**options)
        until(gate.entrants)
        with transaction.atomic():  # on SQLite this takes the one lock, so the worker isn't frozen holding it
            frozen.freeze()
        start_worker(pool=pool)
        gate.open()
        assert ended(turn).status == "completed"
        record = record_of(turn)
        requests = len(model.prompts)

        frozen.thaw()

        until(lambda: f"Turn {turn.pk} was taken from this worker" in frozen.log)
        assert record_of(turn) == record
        assert len(model.prompts) == requests
        assert_sound()
        return turn

    return outlast


def test_a_worker_frozen_in_an_external_tool_comes_back_to_write_only_a_note(outlast_frozen_worker):
    execution = outlast_frozen_worker("external", "threads").tool_executions.get()

    assert execution.status == "interrupted"
    assert execution.late_outcome["result"] == "did once"
    assert len(effects("once")) == 1


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one writer, and does not survive a frozen one")
def test_a_worker_frozen_in_an_atomic_tool_loses_its_row_lock_and_its_writes(outlast_frozen_worker, pool, gate):
    ticket = Ticket.objects.create()

    turn = outlast_frozen_worker("atomic", pool, subject=ticket)

    assert statuses(turn) == ["completed"]
    assert len(gate.entrants()) == 2
    assert fresh(ticket).count == 1
    assert len(effects("once")) == 1
