"""Many requests and many turns at once."""

from functools import partial

import pytest
from django.db import connection

import agentkit
from tests.conftest import client_of
from tests.project.desk.models import Ticket
from tests.support.helpers import assert_sound, at_once, fresh, statuses, transcript
from tests.support.provider import call
from tests.support.turns import all_ended, effects, send, until

pytestmark = pytest.mark.services


def test_ten_posts_at_once_with_five_sharing_a_key_make_six_turns_that_run_in_order(start_worker, model, owner):
    model.default = lambda prompt: f"After {len(prompt.texts('assistant'))} answers"
    start_worker(pool="threads", slots=4)
    conversation = agentkit.start("worker", owner=owner)
    url = f"/api/conversations/{conversation.pk}/turns/"
    repeats = [partial(client_of(owner, **{"Idempotency-Key": "k"}).post, url, {"input": "Same"}) for _ in range(5)]
    others = [partial(client_of(owner).post, url, {"input": f"Other {number}"}) for number in range(5)]

    responses = at_once(repeats + others)

    assert [response.status_code for response in responses] == [202] * 10
    assert len({response.json()["id"] for response in responses[:5]}) == 1
    turns = all_ended()
    assert [turn.output_text for turn in turns] == [f"After {number} answers" for number in range(6)]
    assert [text for _, text in transcript(conversation)] == [
        t for turn in turns for t in (turn.input, turn.output_text)
    ]
    assert len(model.prompts) == 6
    assert_sound()


def open_connections(worker):
    if connection.vendor == "sqlite":
        import psutil

        return sum(file.path == connection.settings_dict["NAME"] for file in psutil.Process(worker.pid).open_files())
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            mine = "datname = current_database() AND backend_type = 'client backend'"
            cursor.execute(f"SELECT count(*) FROM pg_stat_activity WHERE {mine}")
        else:
            cursor.execute("SELECT count(*) FROM information_schema.processlist WHERE db = DATABASE()")
        return cursor.fetchone()[0] - 1


def test_a_hundred_turns_with_concurrent_tools_use_few_connections_and_give_them_all_back(start_worker, model):
    slots = 3
    reads = 3
    model.works_through([call("read", note="read", seconds=0.02)] * reads, "Done.")
    worker = start_worker(pool="threads", slots=slots)
    until(lambda: open_connections(worker) == 0)
    turns = [send() for _ in range(100)]
    counts = []

    def have_all_run():
        counts.append(open_connections(worker))
        return worker.log.count(" succeeded in ") == len(turns)

    until(have_all_run, seconds=100)

    assert [turn.status for turn in all_ended()] == ["completed"] * 100
    assert len(effects("read")) == 100 * reads
    # One for each turn and each tool, and for the heartbeat, the drafts and the sweep.
    # Twice that, because a server goes on listing a connection for a moment after it is closed.
    assert 0 < max(counts) <= 2 * (slots * (1 + reads) + 3)
    until(lambda: open_connections(worker) == 0)


def test_many_threads_writing_to_one_row_never_find_the_database_locked(start_worker, model):
    model.works_through([call("read"), call("read"), call("atomic"), call("external")], "Done.")
    worker = start_worker(pool="threads", slots=8)
    ticket = Ticket.objects.create()

    for _ in range(24):
        send(subject=ticket)

    assert [(turn.status, statuses(turn)) for turn in all_ended()] == [("completed", ["completed"] * 4)] * 24
    assert fresh(ticket).count == 24 * 4
    assert "is locked" not in worker.log
    assert_sound()
