"""Servers for the projects in site/."""

import json
import sys

from tests.clients import servers
from tests.support.ports import free_port
from tests.support.processes import database_url

LIMITS = {"MAX_FILES": 2, "MAX_FILE_BYTES": 2**20, "MAX_INPUT_CHARS": 2000, "MAX_QUEUED_TURNS": 6}


def environment(provider, files, settings="settings", **more):
    return {
        "DJANGO_SETTINGS_MODULE": f"tests.clients.browser.site.{settings}",
        "DJANGO_ALLOW_ASYNC_UNSAFE": "",
        "CELERY_BROKER_URL": "memory://localhost/",
        "PYTHONWARNINGS": "ignore:StreamingHttpResponse must consume",  # Django's own view of static files, under ASGI
        "TEST_FILES": str(files),
        "TEST_DATABASE_URL": database_url(),
        "TEST_AGENTKIT": json.dumps({"PROVIDERS": provider.settings(), "DEFAULT_MODEL": "fake:m", **LIMITS}),
        **more,
    }


def serving(kind, environment, port=None):
    port = port or free_port()
    arguments = {
        "gunicorn": f"django.core.wsgi:get_wsgi_application() --bind 127.0.0.1:{port} --threads 40",
        "uvicorn": f"django.core.asgi:get_asgi_application --factory --port {port} --lifespan off",
    }
    command = [sys.executable, "-m", kind, *arguments[kind].split(), "--log-level", "warning"]
    return servers.running(command, port, **environment)
