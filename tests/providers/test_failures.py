import socket
import threading
from email.utils import formatdate
from itertools import pairwise
from time import time

import pytest

import agentkit
from tests.support.helpers import age, drain, fresh, sweep
from tests.support.provider import Raw, Reply
from tests.support.troubles import parked_for

NOW = {"Retry-After": "0"}


def error(status, **fields):
    return Raw(status, {"error": fields}, NOW)


@pytest.mark.parametrize(
    ("reply", "code", "attempts"),
    [
        (error(429, message="slow down"), "rate_limited", 3),
        (error(429, code="request_quota_exceeded"), "rate_limited", 3),
        (error(529, type="overloaded_error"), "provider_unavailable", 3),
        (Raw(502, "<html>Bad gateway</html>", NOW), "provider_unavailable", 3),
        (error(408), "provider_timeout", 3),
        (Raw(500, headers={"x-should-retry": "false"}), "provider_unavailable", 1),
        (error(429, type="insufficient_quota"), "quota_exceeded", 1),
        (error(429, details={"error_code": "org_spend_limit_reached"}), "quota_exceeded", 1),
        (error(402), "quota_exceeded", 1),
        (error(401), "authentication_failed", 1),
        (error(404), "model_not_found", 1),
        (error(400, message="no such parameter"), "bad_request", 1),
        (error(400, code="content_filter"), "content_filter", 1),
        (error(400, code="context_length_exceeded"), "context_overflow", 1),
        (error(400, message="prompt is too long: 250000 tokens"), "context_overflow", 1),
        (Raw(400, [{"error": {"message": "The input token count exceeds"}}]), "context_overflow", 1),
        (Raw(200, "<html>Sign in</html>"), "bad_reply", 1),
        pytest.param(Raw(200, {"choices": []}), "bad_reply", 3, marks=pytest.mark.slow),
        pytest.param(Raw(200, "null"), "bad_reply", 3, marks=pytest.mark.slow),
        (Raw(302, "moved", {"Location": "/elsewhere"}), "bad_reply", 1),
    ],
)
def test_each_failure_has_a_code_and_only_transient_ones_are_retried(model, reply, code, attempts):
    model.default = reply
    turn = agentkit.run("bot", "hi")
    assert turn.status == "failed"
    assert turn.error["code"] == code
    assert [(each.status, each.cost, each.input_tokens) for each in turn.model_calls.all()] == [
        ("failed", None, None)
    ] * attempts


def test_the_providers_words_are_for_staff_only(model):
    model.will(error(400, message="organisation org-123 \u0000 is odd"))
    turn = agentkit.run("bot", "hi")
    assert "org-123" in turn.error_detail
    assert "org-123" not in str(turn.error)


@pytest.mark.parametrize("alias", ["chat", "responses", "claude"])
def test_a_cut_stream_is_no_answer(agent, model, configure, alias):
    configure(MODEL_RETRIES=0)
    model.will(Reply(["a", "b", "c", "d"], before={3: "cut"}))
    turn = agentkit.run(agent(model=f"{alias}:m"), "hi")
    assert turn.error["code"] == "stream_cut"
    assert turn.output_text == ""
    assert turn.messages.count() == 1


@pytest.mark.parametrize(
    ("alias", "event"),
    [
        ("claude", 'event: error\ndata: {"type": "error", "error": {"type": "overloaded_error"}}'),
        ("responses", 'data: {"type": "error", "code": "server_error", "message": "oops"}'),
        ("responses", 'data: {"type": "response.failed", "response": {"error": {"code": "server_error"}}}'),
        ("chat", 'data: {"choices": [{"finish_reason": "error"}]}'),
    ],
)
def test_an_error_in_mid_stream_is_read(agent, model, configure, alias, event):
    configure(MODEL_RETRIES=0)
    model.will(Raw(200, f"{event}\n\n"))
    assert agentkit.run(agent(model=f"{alias}:m"), "hi").error["code"] == "provider_unavailable"


def test_an_unreachable_or_silent_provider_is_named_as_such(model, configure):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        configure(MODEL_RETRIES=0, PROVIDERS={"fake": {"BASE_URL": f"http://127.0.0.1:{closed.getsockname()[1]}/v1"}})
        assert agentkit.run("bot", "hi").error["code"] == "connection_failed"
    configure(PROVIDERS=model.settings(TIMEOUT=0.05))
    model.will(Reply(["a"], before={0: threading.Event()}))
    assert agentkit.run("bot", "hi").error["code"] == "provider_timeout"


def test_an_endless_reply_is_refused(model, configure):
    configure(MAX_REPLY_BYTES=1000)
    model.will(Reply(["a"] * 100))
    assert agentkit.run("bot", "hi").error["code"] == "reply_too_large"


def test_retries_wait_from_one_second_doubling(model, chat, monkeypatch):
    monkeypatch.setattr("agentkit.engine.runner.back_off.LONGEST_SLEEP", 0)  # so that each wait is on record
    model.will(Raw(500), Raw(500))
    turn = agentkit.send(chat, "hi")
    waits = []
    for _ in range(2):
        drain()
        turn = fresh(turn)
        waits.append(parked_for(turn))
        age()
        sweep()
    drain()
    assert fresh(turn).status == "completed"
    assert 0.9 < waits[0] <= 1.25
    assert 1.9 < waits[1] <= 2.5


@pytest.mark.parametrize(
    "header",
    [
        lambda: {"Retry-After": "90"},
        lambda: {"retry-after-ms": "90000"},
        lambda: {"Retry-After": formatdate(time() + 90)},
    ],
)
def test_a_long_wait_parks_the_turn(model, chat, header):
    model.will(Raw(429, headers=header()))
    turn = agentkit.send(chat, "hi")
    drain()
    turn = fresh(turn)
    assert turn.status == "waiting"
    assert turn.claim == ""
    assert parked_for(turn) == pytest.approx(90, abs=5)
    assert "nothing to do" in sweep()
    age(100)
    assert "1 woken" in sweep()
    drain()
    assert fresh(turn).status == "completed"


def test_fallbacks_are_tried_in_order_after_the_retries(agent, model):
    model.will(error(500), error(500), error(500), error(401))
    turn = agentkit.run(agent(fallback_models=["responses:b", "claude:c"]), "hi")
    calls = list(turn.model_calls.all())
    assert turn.status == "completed"
    assert [each.model for each in calls] == ["m", "m", "m", "b", "c"]
    assert all(earlier.completed_at <= later.created_at for earlier, later in pairwise(calls))
