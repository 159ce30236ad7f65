"""However slowly a provider answers, the budget holds, and a wait that it asks for is kept."""

import socket
import time
from contextlib import suppress

import pytest

import agentkit
from agentkit import Budget, tool, worker
from agentkit.tasks import advance_turn
from tests.support.helpers import age, drain, fresh, in_thread, queued, sweep
from tests.support.provider import Raw, call

pytestmark = pytest.mark.slow

OK = b"HTTP/1.1 200 OK\r\n"
# What it sends at once, and what it then sends again and again.
TRICKLES = {
    "a header": (OK + b"X-Slow: ", b"a"),
    "more headers": (OK, b"X-Slow: a\r\n"),
    "interim replies": (b"", b"HTTP/1.1 102 Processing\r\n\r\n"),
    "a chunk's size": (OK + b"Transfer-Encoding: chunked\r\n\r\n1;", b"a"),
    "an error's body": (b"HTTP/1.1 500 Oops\r\nContent-Length: 99999\r\n\r\n", b"a"),
}


@pytest.mark.parametrize("what", TRICKLES)
def test_a_provider_that_trickles_is_cut_at_the_budget(agent, configure, what):
    start, drop = TRICKLES[what]

    def trickle(listener):
        """Whether the client hung up. It gives up by itself after ten seconds, so that a failure is no hang."""
        with listener.accept()[0] as client, suppress(ConnectionError):
            client.recv(2**16)
            client.sendall(start)
            for _ in range(500):
                client.sendall(drop)
                time.sleep(0.02)
            return False
        return True

    agentkit.run("bot", "so that imports take none of the budget")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(10)
        configure(PROVIDERS={"fake": {"BASE_URL": f"http://127.0.0.1:{listener.getsockname()[1]}/v1"}})
        configure(HEARTBEAT_INTERVAL=0.1)
        was_cut = in_thread(trickle, listener)
        turn = agentkit.run(agent(budget=Budget(seconds=0.5)), "hi")
        assert was_cut.result(30)
    assert turn.error["code"] == "budget_seconds"


@pytest.fixture(params=["time_slice", "shutdown"])
def must_yield(request, configure, monkeypatch):
    """From its first step on, the worker wants to unclaim the turn."""
    if request.param == "time_slice":
        configure(TIME_SLICE=0.000001)
    else:
        monkeypatch.setattr(worker, "is_stopping", lambda: True)


@pytest.mark.parametrize("headers", [{"Retry-After": "120"}, {"Retry-After-Ms": "120000"}])
def test_a_long_wait_is_kept_by_a_worker_that_must_hand_the_turn_back(must_yield, agent, model, chat, headers):
    agent(tool(lambda: 1, name="one"))
    model.will(call("one"), Raw(429, headers=headers))
    turn = agentkit.send(chat, "hi")
    drain()
    age(100)
    sweep()
    drain()
    assert fresh(turn).status == "waiting"
    assert len(model.prompts) == 2

    age(21)
    sweep()
    drain()
    assert fresh(turn).status == "completed"


def test_a_short_wait_is_over_before_the_turn_is_handed_back(must_yield, model, chat):
    asked_at = []
    model.will(lambda prompt: asked_at.append(time.monotonic()) or Raw(503, headers={"Retry-After": "0.1"}))
    turn = agentkit.send(chat, "hi")
    advance_turn(*queued())
    assert time.monotonic() - asked_at[0] >= 0.1
    assert queued() == [turn.pk]
    assert len(model.prompts) == 1
