import threading
from contextlib import ExitStack

import httpx
import pytest

import agentkit
from tests.clients import servers
from tests.streaming.streams import Stream


@pytest.fixture(scope="package")
def sites(django_db_setup, provider_server):
    """Gives gunicorn or uvicorn by name, starting each once."""
    settings = {"PROVIDERS": provider_server.settings(), "DEFAULT_MODEL": "fake:m", "MAX_OPEN_STREAMS": 100}
    started = {}
    with ExitStack() as stack:

        def sites(kind):
            if kind not in started:
                started[kind] = stack.enter_context(servers.site(kind, **settings))
            return started[kind]

        yield sites


@pytest.fixture
def chat(owner):
    """With an agent that the servers know too."""
    return agentkit.start("worker", owner=owner)


@pytest.fixture
def gate():
    return threading.Event()


@pytest.fixture
def headers(api):
    """What the owner's browser would send."""
    token = "t" * 32
    return {"Cookie": f"sessionid={api.cookies['sessionid'].value}; csrftoken={token}", "X-CSRFToken": token}


@pytest.fixture
def http(headers):
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    with httpx.Client(
        headers={**headers, "Accept-Encoding": "gzip"}, limits=limits, timeout=60, trust_env=False
    ) as client:
        yield client


@pytest.fixture
def join(http):
    def join(server, turn):
        response = http.send(http.build_request("GET", f"{server.url}/api/turns/{turn.pk}/events/"), stream=True)
        assert response.status_code == 200
        return Stream(response.iter_bytes(), response.close)

    return join
