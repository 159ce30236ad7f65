"""Telling whether workers are there, on a broker that other tests' workers may share."""

import socket
import threading

import pytest
from celery import Celery

import agentkit
from agentkit.engine import health_workers
from tests.support.helpers import in_thread
from tests.support.provider import call
from tests.support.turns import ended, send, until

pytestmark = pytest.mark.services


@pytest.fixture
def patient(monkeypatch):
    """So that a worker on a busy machine has time to reply."""
    monkeypatch.setattr(health_workers, "PATIENCE", 3)


def problems():
    return [problem["code"] for problem in in_thread(agentkit.health).result(30)["problems"]]


def is_listening():
    return any(thread.name == "agentkit-health" for thread in threading.enumerate())


def test_only_a_worker_that_reads_the_queue_of_turns_counts(start_worker, broker, configure, settings, patient):
    queue = settings.AGENTKIT["QUEUE"]
    (problem,) = agentkit.health()["problems"]
    assert problem["code"] == "no_workers"
    assert problem["message"].endswith(f"worker -Q {queue}")

    worker = start_worker(pool="threads")
    until(lambda: not is_listening())
    assert agentkit.health()["workers"] == {"alive": True, "broker_reachable": True, "queue": queue}
    assert is_listening()  # so it did not wait for other replies
    configure(QUEUE=f"{queue}-unread")
    assert problems() == ["no_workers"]
    configure(QUEUE=None)
    broker.conf.task_routes = {"agentkit.advance_*": {"queue": queue}}
    broker.amqp.flush_routes()
    broker.amqp.router = broker.amqp.Router()
    assert problems() == []
    worker.kill()
    assert problems() == ["no_workers"]


def test_a_solo_worker_that_is_too_busy_to_reply_counts_by_its_heartbeat(start_worker, model, gate):
    model.works_through(call("read", gate=gate.path), "Done.")
    start_worker(pool="solo")
    turn = send()
    until(gate.entrants)
    assert agentkit.health()["workers"]["alive"] is True
    gate.open()
    ended(turn)


def test_without_remote_control_workers_are_unknown_and_that_is_no_problem(broker):
    broker.conf.worker_enable_remote_control = False
    report = agentkit.health()
    assert report["workers"].items() >= {"alive": None, "broker_reachable": True}.items()
    assert report["ok"]


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_broker_that_is_down_or_silent_is_the_problem_and_holds_no_thread(own_redis, fault):
    send()  # leaves a connection in the pool
    getattr(own_redis, fault)()
    assert problems() == ["broker_unreachable"]
    until(lambda: not is_listening())


def test_an_amqp_broker_that_never_greets_is_unreachable():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        Celery(broker=f"amqp://127.0.0.1:{silent.getsockname()[1]}//", fixups=[]).set_default()
        assert problems() == ["broker_unreachable"]
        until(lambda: not is_listening())


def test_asking_leaves_nothing_in_redis(own_redis, start_worker, patient):
    import redis

    start_worker(pool="threads")
    start_worker(pool="threads")
    for _ in range(10):
        assert problems() == []
    until(lambda: not is_listening())
    with redis.Redis.from_url(own_redis.url) as client:
        assert client.keys("*reply*") == []
