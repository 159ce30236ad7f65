"""What agentkit assumes about psycopg. If one of these fails after an upgrade, bring sql/postgres.py up to date."""

import pytest
from django.db import Error, OperationalError, connection, transaction

from agentkit.sql import postgres
from tests.sql.connections import on_postgresql, select_one, spare_connection

pytestmark = on_postgresql


def test_psycopg_names_the_errors_that_we_act_on():
    def error_from(sql):
        with pytest.raises(Error) as caught, connection.cursor() as cursor:
            cursor.execute(sql)
        return caught.value

    assert postgres.is_no_longer_prepared(error_from("EXECUTE never_prepared"))
    assert postgres.was_idle_too_long(error_from("DO $$ BEGIN RAISE SQLSTATE '25P03'; END $$"))
    assert not postgres.was_idle_too_long(error_from("SELECT 1 / 0"))


def test_psycopg_knows_that_raw_sql_broke_a_transaction():
    with transaction.atomic():
        assert not postgres.has_failed_transaction(connection)
        with pytest.raises(Error), connection.cursor() as cursor:
            cursor.execute("SELECT 1 / 0")
        assert postgres.has_failed_transaction(connection)


def test_psycopg_takes_several_statements_at_once_unless_the_server_binds():
    with spare_connection() as spare, spare.cursor() as cursor:
        assert postgres.binds_on_client(spare)
        cursor.execute("SELECT %s; SELECT %s", [1, 2])
        cursor.nextset()
        assert cursor.fetchone() == (2,)
    with spare_connection(server_side_binding=True) as spare:
        assert not postgres.binds_on_client(spare)


def test_psycopg_can_skip_begin_inside_djangos_transaction():
    seen = []
    with transaction.atomic():
        transaction.on_commit(lambda: seen.append("hook"))
        postgres.skip_begin(connection)
        select_one(connection)
        assert connection.connection.info.transaction_status.name == "IDLE"
    assert seen == ["hook"]


def test_psycopg_prepares_what_our_cursor_repeats_and_forgets_it_on_request():
    def prepared():
        with spare.cursor() as cursor:
            cursor.execute("SELECT statement FROM pg_prepared_statements")
            return cursor.fetchall()

    with spare_connection() as spare:
        for _ in range(2):
            with postgres.preparing_cursor(spare) as cursor:
                cursor.execute("SELECT $1::int", [1])
        assert prepared() == [("SELECT $1::int",)]
        postgres.forget_prepared(spare)
        assert prepared() == []


def test_psycopg_resets_a_session_to_what_django_set():
    with spare_connection() as spare, spare.cursor() as cursor:
        cursor.execute("SET search_path = acme; SET TIME ZONE 'Asia/Tokyo'")
        postgres.reset_session(spare)
        cursor.execute("SELECT current_setting('search_path'), current_setting('TimeZone')")
        assert cursor.fetchone() == ('"$user", public', spare.timezone_name)


def test_psycopg_fails_on_a_connection_that_was_cut():
    with spare_connection() as spare:
        postgres.ping(spare.connection)
        postgres.cut(spare.connection)
        with pytest.raises(OperationalError):
            select_one(spare)


def test_psycopg_tells_a_connections_pool_and_that_replaces_a_closed_one():
    from psycopg_pool import ConnectionPool

    with spare_connection() as spare:
        assert not postgres.give_back_closed(spare.connection)
    with ConnectionPool(kwargs=connection.get_connection_params(), min_size=1, max_size=1, open=True) as pool:
        first = pool.getconn()
        assert postgres.give_back_closed(first)
        assert first.closed
        with pool.connection(timeout=10) as second:
            assert second is not first
