import threading

import pytest

import agentkit
from agentkit.streaming import bus, drafts
from tests.clients import servers
from tests.streaming.streams import types, view
from tests.support.helpers import eventually
from tests.support.ports import free_port
from tests.support.processes import Redis
from tests.support.provider import Reply

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def site(django_db_setup, port):
    with servers.site("uvicorn", REDIS_URL=f"redis://127.0.0.1:{port}") as server:
        yield server


@pytest.fixture
def broker(configure, port, monkeypatch):
    monkeypatch.setattr(bus.publisher, "down_until", 0)  # an earlier test's outage is over
    configure(REDIS_URL=(url := f"redis://127.0.0.1:{port}"))
    yield (client := bus.client(url))
    client.connection_pool.disconnect()


@pytest.fixture
def redis(broker, port):
    with Redis(port) as server:
        yield server


def test_deltas_come_through_redis(site, redis, broker, chat, model, worker, join, monkeypatch):
    monkeypatch.setattr(drafts, "CHARS_A_SECOND", 1e-12)  # so that no draft is ever due in the database
    gates = [threading.Event() for _ in range(3)]
    model.will(Reply(["One ", "two ", "three"], before=dict(enumerate(gates))))
    turn = agentkit.send(chat, "Hi")
    stream = join(site, turn)
    eventually(broker.pubsub_channels)

    for gate, text in zip(gates, ["One ", "One two "], strict=False):
        gate.set()
        stream.until_text(text)
    assert turn.model_calls.get().draft is None
    gates[2].set()

    assert view(stream.to_end()) == view(join(site, turn).to_end())
    eventually(lambda: not broker.pubsub_channels())
    assert broker.dbsize() == 0


def test_a_watcher_who_missed_deltas_on_redis_gets_them_from_the_rows(site, redis, chat, model, worker, join, gate):
    model.will(Reply(["One ", "two ", "three"], before={1: gate, 2: threading.Event()}))
    turn = agentkit.send(chat, "Hi")
    eventually(lambda: any(turn.model_calls.values_list("draft", flat=True)))
    stream = join(site, turn)
    gate.set()

    assert "reset" not in types(stream.until_text("One two "))


def test_a_watcher_who_missed_the_first_delta_catches_up_with_the_next(
    site, redis, broker, chat, model, worker, join, gate, monkeypatch
):
    monkeypatch.setattr(drafts, "CHARS_A_SECOND", 1e-12)
    model.will(Reply(["Één ", "two ", "three"], before={1: gate, 2: threading.Event()}))
    turn = agentkit.send(chat, "Hi")
    eventually(lambda: any(writer.texts["text"] for writer in drafts.flusher.members()))
    eventually(lambda: not bus.publisher.members())
    stream = join(site, turn)
    eventually(broker.pubsub_channels)
    gate.set()

    assert "reset" not in types(stream.until_text("Één two "))
    assert turn.model_calls.get().draft is None


def test_killing_redis_in_mid_stream_loses_nothing(site, redis, broker, port, chat, model, worker, join):
    gates = [threading.Event() for _ in range(3)]
    model.will(Reply(["One ", "two ", "three ", "four"], before=dict(enumerate(gates, 1))))
    turn = agentkit.send(chat, "Hi")
    stream = join(site, turn)
    stream.until_text("One ")
    eventually(broker.pubsub_channels)

    redis.kill()
    gates[0].set()
    stream.until_text("One two ")
    with Redis(port):
        eventually(broker.pubsub_channels)
        gates[1].set()
        stream.until_text("One two three ")
    gates[2].set()

    assert view(stream.to_end()) == view(join(site, turn).to_end())
    assert "reset" not in types(stream.events)
    assert stream.events[-1].data["output_text"] == "One two three four"


def test_a_conversations_stream_moves_from_one_turns_deltas_to_the_nexts(
    site, redis, broker, chat, model, worker, join, monkeypatch, clerk
):
    monkeypatch.setattr(drafts, "CHARS_A_SECOND", 1e-12)
    stream = join(site, chat)
    eventually(broker.pubsub_channels)

    def until_last(kind, **data):
        stream.events.clear()
        stream.until(lambda: any(each.type == kind and each.data.items() >= data.items() for each in stream.events))

    for text in ("One ", "Two "):
        begin, finish = threading.Event(), threading.Event()
        model.will(Reply([text, "more"], before={0: begin, 1: finish}))
        turn = agentkit.send(chat, "Hi")
        eventually(lambda turn=turn: any(turn.pk.encode() in name for name in broker.pubsub_channels()))
        begin.set()
        until_last("text_delta", text=text)
        finish.set()
        until_last("done", output_text=f"{text}more")

    agentkit.reply(chat, "I'm here.", by=clerk)
    until_last("state", held_by="clerk")
    stream.close()
    eventually(lambda: not broker.pubsub_channels())
