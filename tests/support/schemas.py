"""A PostgreSQL schema for each tenant, with its own copy of the table that tools write to."""

from django.db import connection

from tests.project.desk.models import Effect

TABLE = Effect._meta.db_table


def create_schemas(*names):
    with connection.cursor() as cursor:
        for name in names:
            cursor.execute(f"CREATE SCHEMA {name}")
            cursor.execute(f"CREATE TABLE {name}.{TABLE} (LIKE public.{TABLE} INCLUDING ALL)")


def drop_schemas(*names):
    with connection.cursor() as cursor:
        cursor.execute(f"DROP SCHEMA {', '.join(names)} CASCADE")


def effects_in(schema):
    """The note and the idempotency key of each effect in that schema, oldest first."""
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT note, key FROM {schema}.{TABLE} ORDER BY id")
        return cursor.fetchall()
