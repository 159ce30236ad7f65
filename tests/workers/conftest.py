import os
import secrets

import pytest
from celery import Celery

from tests.project import celery_app
from tests.support.processes import Gate, Redis, Worker, database_url


@pytest.fixture
def broker_url(request):
    if "own_redis" in request.fixturenames:
        return request.getfixturevalue("own_redis").url
    return os.environ.get("TEST_BROKER_URL") or request.getfixturevalue("own_redis").url


@pytest.fixture
def own_redis():
    """A test that asks for this has it as its broker."""
    with Redis() as server:
        yield server


@pytest.fixture(autouse=True)
def broker(request, broker_url, model, configure):
    """Sends this process's hints to a real broker, on a queue that is the test's own."""
    queue = f"agentkit-tests-{secrets.token_hex(6)}"
    # Nothing goes stale unless a test shortens the lease, so the sweep can't cover for a fault elsewhere.
    configure(QUEUE=queue, HEARTBEAT_INTERVAL=0.25, SWEEP_INTERVAL=0.5, STALE_AFTER=600)
    sender = Celery("sender", broker=broker_url, fixups=[])
    with sender.connection_for_write() as link:
        link.ensure_connection(max_retries=0)
    sender.set_default()
    yield sender
    celery_app.set_current()
    celery_app.set_default()
    if "own_redis" in request.fixturenames:
        return  # the queue goes with the server, which a failed test may have left frozen
    with sender.connection_for_write() as link:
        declared = sender.amqp.queues[queue](link.default_channel)
        declared.declare()
        declared.delete()
        declared.exchange.delete()


@pytest.fixture
def short_lease(broker, configure):
    configure(STALE_AFTER=2)


@pytest.fixture
def start_worker(broker, broker_url, settings):
    """Starts a worker with the test's settings as they are then."""
    workers = []

    def start_worker(*arguments, **options):
        urls = {"database_url": database_url(), "broker_url": broker_url}
        workers.append(worker := Worker(*arguments, settings=settings.AGENTKIT, **urls | options))
        return worker.start()

    yield start_worker
    for worker in workers:
        print(worker.log[-20_000:])  # pytest shows it if the test failed
        worker.close()


@pytest.fixture
def new_gate(tmp_path):
    return lambda: Gate(tmp_path)


@pytest.fixture
def gate(new_gate):
    return new_gate()


@pytest.fixture(params=["prefork", "threads"])
def pool(request):
    return request.param
