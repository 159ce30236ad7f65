import json
import select
from http.client import HTTPConnection

import pytest

import agentkit
from tests.clients import servers
from tests.support.helpers import drain, eventually, fresh
from tests.support.provider import Reply

pytestmark = pytest.mark.services


@pytest.fixture(params=["directly", "behind nginx"])
def front(request, sites, kind, tmp_path):
    if request.param == "directly":
        yield sites(kind)
    else:
        with servers.nginx(tmp_path, sites(kind)) as proxy:
            yield proxy


def at_rest(server):
    return server.clients() == server.database_connections() == 0


def hold(server, turn, join, count):
    streams = [join(server, turn) for _ in range(count)]
    for stream in streams:
        stream.until_type("status")
    return streams


@pytest.mark.parametrize("kind", ["gunicorn", "uvicorn"])
def test_the_first_token_arrives_before_the_last_is_made(front, chat, model, worker, http, join, gate):
    model.will(Reply(["First ", "last"], before={1: gate}))
    turn = agentkit.send(chat, "Hi")
    assert http.get(f"{front.url}/api/turns/{turn.pk}/").headers["Content-Encoding"] == "gzip"

    stream = join(front, turn)
    stream.until_text("First ")
    gate.set()

    assert stream.to_end()[-1].data["output_text"] == "First last"


# gunicorn keeps the threads of its pool, so that is filled first. One that stayed busy would stall a later stream.
@pytest.mark.parametrize(("kind", "warm_up"), [("gunicorn", servers.GUNICORN_THREADS), ("uvicorn", 1)])
def test_dropped_streams_give_back_their_threads_and_connections(sites, kind, warm_up, chat, join):
    server = sites(kind)
    turn = agentkit.send(chat, "Hi")

    def drop(streams):
        for stream in streams:
            stream.close()
        eventually(lambda: at_rest(server))

    drop(hold(server, turn, join, warm_up))
    threads = server.threads()
    streams = hold(server, turn, join, 100)
    eventually(lambda: server.database_connections() == 1)
    drop(streams)

    eventually(lambda: server.threads() <= threads)
    drop(hold(server, turn, join, 1))  # which MAX_OPEN_STREAMS would refuse, if the hundred still counted
    assert fresh(turn).status == "pending"


def test_under_asgi_waiting_holds_no_thread_or_connection(request, sites, chat, http, headers, join):
    server = sites("uvicorn")
    turn = agentkit.send(chat, "Hi")
    path = f"/api/turns/{turn.pk}/"
    http.get(server.url + path)
    eventually(lambda: at_rest(server))
    threads = server.threads()

    streams = hold(server, turn, join, 80)
    polls = [HTTPConnection("127.0.0.1", server.port, timeout=60) for _ in range(20)]
    for poll in polls:
        request.addfinalizer(poll.close)
        poll.request("GET", f"{path}?wait=60", headers=headers)

    def are_all_waiting():
        # The probe has a place for a moment, so a poll that came just then was refused.
        for poll in polls:
            if select.select([poll.sock], [], [], 0)[0]:
                assert json.load(poll.getresponse())["code"] == "too_many_streams"
                poll.request("GET", f"{path}?wait=60", headers=headers)
        return http.post(f"{server.url}/api/ai-sdk/", json={"id": "conv_none", "messages": []}).status_code == 429

    eventually(are_all_waiting)

    # One thread with one connection reads for them all. Django logs the probe's refusals from a small pool.
    eventually(lambda: server.threads() <= threads + 1 + 3 and server.database_connections() == 1)
    drain()
    assert {stream.to_end()[-1].data["status"] for stream in streams} == {"completed"}
    for poll in polls:
        assert json.load(poll.getresponse())["status"] == "completed"
    eventually(lambda: server.database_connections() == 0)


def test_under_asgi_streams_of_conversations_share_one_thread_and_connection(sites, owner, http, join):
    server = sites("uvicorn")
    chats = [agentkit.start("worker", owner=owner) for _ in range(40)]
    http.get(f"{server.url}/api/conversations/")
    eventually(lambda: at_rest(server))
    threads = server.threads()

    streams = [join(server, chat) for chat in chats]
    for stream in streams:
        stream.until_type("state")
    eventually(lambda: server.threads() <= threads + 1 and server.database_connections() == 1)

    for chat, stream in zip(chats, streams, strict=True):
        agentkit.add_message(chat, chat.pk)
        assert stream.until_type("message")[-1].data["text"] == chat.pk
        stream.close()
    eventually(lambda: at_rest(server))
