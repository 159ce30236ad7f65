import sys
import time
from importlib import import_module
from typing import Any

import django
from celery import Celery
from django.conf import settings

from benchmarks.harness.remote import serve


def set_up(apps: list[str]) -> dict[str, Any]:
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": "never_opened"}
    settings.configure(INSTALLED_APPS=apps, DATABASES={"default": database}, SECRET_KEY="for-the-benchmarks-only")
    Celery("small").config_from_object("django.conf:settings", namespace="CELERY")
    for module in ("rest_framework.serializers", "rest_framework.views"):
        import_module(module)

    began = time.perf_counter()
    django.setup()
    took = time.perf_counter() - began
    registry = sys.modules.get("agentkit.definitions.registry")
    return {
        "ms": 1000 * took,
        "agents": list(registry.agents) if registry else [],
        "has_admin": "agentkit.admin" in sys.modules,
    }


serve(set_up)
