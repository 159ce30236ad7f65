"""Throwaway PostgreSQL databases, and what the server can say about them."""

import os
import secrets
from typing import Any, Self
from urllib.parse import urlsplit

import psycopg
from psycopg import sql

SERVER_URL = os.environ.get("BENCH_DATABASE_URL", "postgresql://127.0.0.1/postgres")
ROW_HEADER = 24

_TABLES = """
    SELECT n.nspname, c.relname, array_agg(a.attname::text)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE c.relkind = 'r' AND n.nspname NOT IN ('pg_catalog', 'information_schema')
      AND a.attnum > 0 AND NOT a.attisdropped
    GROUP BY 1, 2
"""


def server_version() -> str:
    with psycopg.connect(SERVER_URL) as connection:
        return str(connection.info.parameter_status("server_version")).split()[0]


class Database:
    def __init__(self, original: "Database | None" = None) -> None:
        """Empty, or a copy of one that nothing else is connected to."""
        self._original = original

    def __enter__(self) -> Self:
        self.name = f"agentkit_bench_{secrets.token_hex(6)}"
        self.url = urlsplit(SERVER_URL)._replace(path=f"/{self.name}").geturl()
        if self._original:
            self._original.execute(f"CREATE DATABASE {self.name} TEMPLATE {self._original.name}")
        else:
            with psycopg.connect(SERVER_URL, autocommit=True) as server:
                server.execute(f"CREATE DATABASE {self.name} ENCODING 'UTF8' TEMPLATE template0")
        self._connection = psycopg.connect(self.url, autocommit=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()
        with psycopg.connect(SERVER_URL, autocommit=True) as server:
            server.execute(f"DROP DATABASE {self.name} WITH (FORCE)")

    def execute(self, statement: Any) -> None:
        self._connection.execute(statement)

    def rows(self, query: Any, *parameters: object) -> list[tuple[Any, ...]]:
        return self._connection.execute(query, parameters or None).fetchall()

    def value(self, query: Any, *parameters: object) -> Any:
        return self.rows(query, *parameters)[0][0]

    def connections(self, application: str) -> int:
        query = "SELECT count(*) FROM pg_stat_activity WHERE datname = %s AND application_name = %s"
        return int(self.value(query, self.name, application))

    def open_transactions(self, application: str) -> int:
        query = "SELECT count(xact_start) FROM pg_stat_activity WHERE datname = %s AND application_name = %s"
        return int(self.value(query, self.name, application))

    def sessions(self) -> int:
        """How many were ever opened. One that is still open may not have been counted yet."""
        return int(self.value("SELECT sessions FROM pg_stat_database WHERE datname = %s", self.name))

    def row_bytes(self) -> int:
        """Live rows in every table: each value as it is stored, so after compression, and a header a row."""
        total = 0
        for schema, name, columns in self.rows(_TABLES):
            sizes = [sql.SQL("coalesce(pg_column_size({}), 0)").format(sql.Identifier(each)) for each in columns]
            query = sql.SQL("SELECT coalesce(sum({} + {}), 0) FROM {}")
            total += self.value(query.format(ROW_HEADER, sql.SQL(" + ").join(sizes), sql.Identifier(schema, name)))
        return total

    def disk_bytes(self) -> int:
        """Every table with its indexes, without dead rows. Whole pages, so it is only good for many rows."""
        total = 0
        for schema, name, _ in self.rows(_TABLES):
            table = sql.Identifier(schema, name)
            self._connection.execute(sql.SQL("VACUUM FULL {}").format(table))
            total += self.value("SELECT pg_total_relation_size(%s::regclass)", table.as_string())
        return total
