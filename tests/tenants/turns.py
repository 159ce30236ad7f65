import threading

import pytest
from django.db import connection

import agentkit
from tests.project.desk.models import Effect
from tests.support.helpers import in_thread

postgresql = pytest.mark.skipif(connection.vendor != "postgresql", reason="needs PostgreSQL")


def begin(target="bot", text="Go", **options):
    """A future for a turn that runs on a thread of its own."""
    return in_thread(agentkit.run, target, text, **options)


def run(target="bot", text="Go", **options):
    return begin(target, text, **options).result(30)


def write(note: str = "written"):
    Effect.objects.create(note=note)
    return note


def ask(sql, *params):
    with connection.cursor() as cursor:
        cursor.execute(sql, params)
        return cursor.fetchone()[0]


def in_use(pool):
    """How many connections are out of the pool."""
    stats = pool.get_stats()
    return stats["pool_size"] - stats["pool_available"]


def drop_other_connections():
    ask(
        "SELECT count(pg_terminate_backend(pid, 5000)) FROM pg_stat_activity "
        "WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()"
    )


def is_tool_running():
    return any(thread.name in ("agentkit-tool", "agentkit-recall") for thread in threading.enumerate())
