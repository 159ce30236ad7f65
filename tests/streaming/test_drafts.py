"""The text of unfinished replies, on its way to the database."""

import threading

import pytest
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext

import agentkit
from agentkit.models import ModelCall
from agentkit.streaming.drafts import flusher
from agentkit.tasks import advance_turn
from tests.support.helpers import eventually, in_thread
from tests.support.provider import Reply


@pytest.fixture
def silent_replies(model, monkeypatch):
    """Five that have stopped after a word. The test does the flushing."""
    flush = flusher.tick
    monkeypatch.setattr(flusher, "tick", lambda members: None)
    gate = threading.Event()
    model.default = Reply(["One ", "two"], before={1: gate})
    workers = [in_thread(advance_turn, agentkit.send(agentkit.start("bot"), "Hi").pk) for _ in range(5)]
    eventually(lambda: sum(bool(writer.texts["text"]) for writer in flusher.members()) == 5)
    yield lambda: flush(flusher.members())
    gate.set()
    for worker in workers:
        worker.result(30)


def drafts():
    return [draft and draft["text"] for draft in ModelCall.objects.values_list("draft", flat=True)]


def test_all_drafts_are_written_in_one_commit_and_not_again_until_they_grow(silent_replies):
    with CaptureQueriesContext(connection) as queries:
        silent_replies()
        silent_replies()
    assert [query["sql"] for query in queries].count("COMMIT") == 1
    assert drafts() == ["One "] * 5


def test_drafts_whose_commit_failed_are_written_next_time(silent_replies, monkeypatch):
    def drop():
        raise OperationalError("the connection dropped")

    with monkeypatch.context() as patch:
        patch.setattr(connection, "commit", drop)
        with pytest.raises(OperationalError):
            silent_replies()
    assert drafts() == [None] * 5
    silent_replies()
    assert drafts() == ["One "] * 5
