import pytest

from agentkit.models import Turn
from agentkit.streaming import conversation_state
from tests.streaming.streams import Stream
from tests.support.helpers import cancel_all, drain, in_thread


@pytest.fixture
def work():
    """Starts a worker in a thread. Turns that a test leaves unfinished are cancelled, so that it stops."""
    workers = []

    def work(function=drain):
        workers.append(in_thread(function))
        return workers[-1]

    yield work
    cancel_all(Turn.objects.active())
    for worker in workers:
        worker.result(60)


@pytest.fixture
def open_stream(api, configure):
    configure(HEARTBEAT_INTERVAL=0.05)  # which is how a worker learns of a cancel
    responses = []

    def open_stream(path, after, **query):
        response = api.get(path, query, headers={"Last-Event-ID": after})
        assert response.status_code == 200
        responses.append(response)
        return Stream(response.streaming_content, response.close)

    yield open_stream
    for response in responses:
        response.close()


@pytest.fixture
def join(open_stream):
    return lambda turn, after="": open_stream(f"/api/turns/{turn.pk}/events/", after)


@pytest.fixture
def follow(open_stream, chat, configure):
    configure(MAX_OPEN_STREAMS=1000)
    return lambda after="", **query: open_stream(f"/api/conversations/{chat.pk}/events/", after, **query)


@pytest.fixture
def read(follow):
    return lambda after="", **query: follow(after, follow="false", **query).to_end()


@pytest.fixture
def set_page_sizes(monkeypatch):
    """The sizes are compiled into the queries, so those are compiled afresh, for this test alone."""

    def set_page_sizes(*, turns=conversation_state.PAGE_OF_TURNS, messages):
        monkeypatch.setattr(conversation_state, "PAGE_OF_TURNS", turns)
        monkeypatch.setattr(conversation_state, "PAGE_OF_MESSAGES", messages)
        for query in (conversation_state._TURNS, conversation_state._MESSAGES):
            monkeypatch.setattr(query, "compiled", {})

    return set_page_sizes
