"""The database that holds agentkit's tables."""

import time
from functools import cache
from typing import Any

from django.apps import apps
from django.conf import settings
from django.db import connections, router
from django.db.models import Model

from agentkit.sql import django_internals


@cache
def turn_table() -> type[Model]:
    """It stands for all of agentkit's tables. They are built on this package, so it can't be imported."""
    return apps.get_model("agentkit", "Turn")


def connection() -> Any:
    return connections[router.db_for_write(turn_table())]


def is_shared() -> bool:
    """Whether another thread would see this one's rows. It would not inside a TestCase, or in memory."""
    current = connection()
    return not current.in_atomic_block and not (current.vendor == "sqlite" and current.is_in_memory_db())


def allows_another_connection() -> bool:
    """Whether another thread could work while this one waits for it. It needn't see this one's latest rows."""
    current = connection()
    if current.vendor == "sqlite":  # whose one lock this thread may hold
        return is_shared()
    return not any(map(django_internals.is_of_test_case, django_internals.open_blocks(current)))


def stored_offset() -> int:
    """Seconds from UTC to the zone that Django stores times in."""
    return 0 if settings.USE_TZ else time.localtime().tm_gmtoff
