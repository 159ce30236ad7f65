from contextlib import contextmanager

import pytest
from django.db import connection, connections

on_postgresql = pytest.mark.skipif(connection.vendor != "postgresql", reason="needs PostgreSQL")


@contextmanager
def spare_connection(**options):
    """One that a test may break. SQLite's, in memory, is never really closed."""
    spare = connections.create_connection("default")
    spare.settings_dict = {**spare.settings_dict, "OPTIONS": {**spare.settings_dict["OPTIONS"], **options}}
    spare.ensure_connection()
    try:
        yield spare
    finally:
        spare.close()


def select_one(on):
    with on.cursor() as cursor:
        cursor.execute("SELECT 1")
