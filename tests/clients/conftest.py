import sys
from contextlib import ExitStack, closing

import httpx
import pytest

import agentkit
from agentkit.models import Turn
from tests.clients import official, servers
from tests.clients.scripts import confirm
from tests.project.desk.agents import TOOLS, refund
from tests.streaming.streams import Stream
from tests.support.helpers import eventually
from tests.support.ports import free_port
from tests.support.processes import database_url


@pytest.fixture(scope="package")
def files(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@pytest.fixture(scope="package")
def sites(django_db_setup, provider_server, files):
    """Gives gunicorn or uvicorn by name, starting each once."""
    settings = {"PROVIDERS": provider_server.settings(), "DEFAULT_MODEL": "fake:m", "MAX_OPEN_STREAMS": 100}
    started = {}
    with ExitStack() as stack:

        def sites(kind):
            if kind not in started:
                started[kind] = stack.enter_context(servers.site(kind, files, **settings))
            return started[kind]

        yield sites


@pytest.fixture
def chat(owner):
    """With an agent that the servers know too."""
    return agentkit.start("worker", owner=owner)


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
    def join(server, watched):
        route = "turns" if isinstance(watched, Turn) else "conversations"
        response = http.send(http.build_request("GET", f"{server.url}/api/{route}/{watched.pk}/events/"), stream=True)
        assert response.status_code == 200
        return Stream(response.iter_bytes(), response.close)

    return join


@pytest.fixture(scope="package")
def node():
    with official.node() as process:
        yield process


@pytest.fixture(params=official.KINDS)
def client(request, node, sites, agent, chat, headers, worker):
    agent(*TOOLS, refund, confirm, name="worker", fallback_models=["fake:other"])
    return official.KINDS[request.param](node, site=sites("uvicorn").url, conversation=chat.pk, headers=headers)


@pytest.fixture
def until_drafted(client, chat, sites, join):
    """Waits until the client shows an unfinished reply. If it is shown none, waits until its server has had that."""

    def until_drafted(text):
        if client.sees_drafts:
            client.until_shown("assistant", text)
            return
        turn = eventually(Turn.objects.filter(conversation=chat).active().first)
        client.until(lambda: turn.pk in str(client.state))
        with closing(join(sites("uvicorn"), turn)) as stream:
            stream.until_text(text)

    return until_drafted


@pytest.fixture
def shared_storage(settings, files):
    """This process keeps files where the servers do."""
    storage = {"BACKEND": "django.core.files.storage.FileSystemStorage", "OPTIONS": {"location": files}}
    settings.STORAGES = {**settings.STORAGES, "default": storage}


@pytest.fixture
def admin_site():
    """Django's own server, which also serves the style sheets."""
    port = free_port()
    with servers.running(
        [sys.executable, "-m", "django", "runserver", port, "--noreload", "--insecure"],
        port,
        DJANGO_SETTINGS_MODULE="tests.project.settings",
        CELERY_BROKER_URL="memory://localhost/",
        TEST_DATABASE_URL=database_url(),
    ) as server:
        yield server
