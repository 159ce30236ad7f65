import gc
import os
import threading

import pytest
from django.contrib.auth.models import Permission
from django.db import connection, connections
from django.test.utils import setup_databases, teardown_databases
from hypothesis import HealthCheck, settings
from rest_framework.test import APIClient

import agentkit
from agentkit.definitions import registry
from agentkit.definitions.listeners import listeners
from agentkit.models import Turn
from agentkit.tasks import advance_turn
from tests.project import hooks
from tests.project.desk.models import Person
from tests.support import helpers
from tests.support.helpers import cancel_all, empty_tables, in_thread
from tests.support.provider import FakeProvider

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    if not os.environ.get("TEST_BROKER_URL"):
        for item in items:
            if item.get_closest_marker("services"):
                item.add_marker(pytest.mark.skip(reason="needs TEST_BROKER_URL"))


@pytest.fixture(scope="session")
def django_db_setup(django_test_environment, django_db_blocker):
    with django_db_blocker.unblock():
        old = setup_databases(0, interactive=False, serialized_aliases=())
        gc.freeze()  # so that each collection doesn't go through every module and test again
        yield
        helpers.eventually(lambda: not [t for t in threading.enumerate() if t.name.startswith("agentkit-")])
        connections.close_all()
        teardown_databases(old, 0)


@pytest.fixture(autouse=True)
def database(django_db_setup):
    """Real commits, as in production. Emptying the tables is much quicker than Django's flush."""
    yield
    if connection.errors_occurred:
        connection.close()
    empty_tables()


@pytest.fixture(scope="session")
def provider_server():
    with FakeProvider() as server:
        yield server
        server.shutdown()


@pytest.fixture
def configure(settings):
    def configure(**values):
        settings.AGENTKIT = {**settings.AGENTKIT, **values}

    return configure


@pytest.fixture(autouse=True)
def model(provider_server, configure):
    provider_server.reset()
    configure(PROVIDERS=provider_server.settings(), DEFAULT_MODEL="fake:m")
    yield provider_server
    assert provider_server.rejections == []


@pytest.fixture(autouse=True)
def agent(monkeypatch):
    """Registers an agent, named "bot" by default, for one test."""
    monkeypatch.setattr(registry, "agents", dict(registry.agents))
    monkeypatch.setattr(registry, "tools", dict(registry.tools))

    def agent(*tools, name="bot", **options):
        registry.agents.pop(name, None)
        return agentkit.register(agentkit.Agent(name=name, **{"tools": tools, "access": "authenticated", **options}))

    agent()
    return agent


@pytest.fixture(autouse=True)
def _listeners_last_for_one_test():
    before = list(listeners)
    yield
    listeners[:] = before


@pytest.fixture
def tenants(configure, monkeypatch):
    """What TENANT_SETTINGS gives, by tenant."""
    monkeypatch.setattr(hooks, "own_settings", {})
    configure(TENANT_SETTINGS="tests.project.hooks.settings_for")
    return hooks.own_settings


def person(name, *permissions, **fields):
    user = Person.objects.create_user(name, password="pw", **fields)
    user.user_permissions.set(Permission.objects.filter(codename__in=permissions))
    return user


@pytest.fixture
def owner():
    return person("owner")


@pytest.fixture
def clerk():
    return person("clerk", "take_over_conversation")


@pytest.fixture
def staff():
    return person("staff", "approve", is_staff=True)


@pytest.fixture
def chat(owner):
    return agentkit.start("bot", owner=owner)


def client_of(user, **headers):
    client = APIClient(headers=headers)
    client.default_format = "json"
    if user:
        client.force_login(user)
    return client


@pytest.fixture
def api(owner):
    return client_of(owner)


@pytest.fixture
def worker(configure):
    """A thread that looks at the rows for work, since a server's in-memory broker is its own."""
    configure(HEARTBEAT_INTERVAL=0.1)
    stop = threading.Event()

    def work():
        while not stop.wait(0.05):
            for turn in Turn.objects.active().filter(status="pending"):
                advance_turn(turn.pk)

    working = in_thread(work)
    yield
    stop.set()
    cancel_all(Turn.objects.active())
    working.result(60)


@pytest.fixture
def root():
    return client_of(person("root", is_staff=True, is_superuser=True))


@pytest.fixture
def gate():
    return threading.Event()
