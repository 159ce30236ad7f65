"""PostgreSQL's index of the words in messages, and its migration."""

import secrets
from importlib import import_module

import pytest
from django.apps import apps
from django.db import OperationalError, connection, transaction

from agentkit.models import Conversation
from tests.admin.searching import found, saying
from tests.support.helpers import eventually, in_thread

pytestmark = pytest.mark.skipif(connection.vendor != "postgresql", reason="only PostgreSQL has the index")

migration = import_module("agentkit.migrations.0007_words")


def values(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return [value for (value,) in cursor.fetchall()] if cursor.description else None


def run(operation):
    with connection.schema_editor(atomic=False) as editor:
        operation(apps, editor)


def schemas_with_index():
    return values(
        "SELECT relnamespace::regnamespace::text FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid "
        f"WHERE relname = '{migration.NAME}' AND indisvalid ORDER BY 1"
    )


def test_a_search_reads_the_index_and_leaves_the_planners_settings_as_they_were(root):
    conversation = saying("The kettle leaks")
    scans = f"SELECT pg_stat_get_xact_numscans('{migration.NAME}'::regclass)"
    with transaction.atomic():
        (before,) = values(scans)
        assert found(root, Conversation, "kettle") == [conversation]
        assert values(scans)[0] > before
        assert values("SHOW enable_seqscan") == ["on"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: " ".join(secrets.token_hex(4) for _ in range(300_000)),
        lambda: secrets.token_hex(1_000_000),
        lambda: "".join(chr(0x4E00 + number % 20_000) for number in range(500_000)),
        lambda: " ".join(chr(0x20000 + number % 40_000) for number in range(500_000)),
    ],
    ids=["different words", "one word", "no spaces", "four bytes a letter"],
)
def test_a_huge_message_is_stored_whole_and_found_by_its_start(root, make):
    text = f"kettle {make()}"
    conversation = saying(text)
    assert conversation.messages.get().text == text
    assert found(root, Conversation, "kettle") == [conversation]


def test_messages_are_stored_and_found_while_the_index_is_being_built(root):
    before = saying("kettle before")
    run(migration.drop_index)
    with transaction.atomic():
        saying("An open transaction, which keeps the build from ending")
        building = in_thread(run, migration.add_index)
        is_building = (
            "SELECT count(*) FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        )
        eventually(lambda: values(is_building)[0])
        during = in_thread(saying, "kettle during").result(30)
        assert found(root, Conversation, "kettle") == [during, before]
    building.result(60)
    assert schemas_with_index() == ["public"]
    assert found(root, Conversation, "kettle") == [during, before]


def test_a_build_that_was_cut_short_leaves_search_working_and_is_mended_by_migrating_again(root):
    def build_impatiently():
        values("SET lock_timeout = '10ms'")
        with pytest.raises(OperationalError):
            run(migration.add_index)

    conversation = saying("The kettle leaks")
    run(migration.drop_index)
    with transaction.atomic():
        saying("An open transaction, which keeps the build from ending")
        in_thread(build_impatiently).result(30)
    assert values(f"SELECT indisvalid FROM pg_index WHERE indexrelid = '{migration.NAME}'::regclass") == [False]
    assert found(root, Conversation, "kettle") == [conversation]
    run(migration.add_index)
    assert schemas_with_index() == ["public"]


def test_each_tenants_schema_gets_its_own_index_even_inside_a_transaction():
    with transaction.atomic():
        values("CREATE SCHEMA north; CREATE TABLE north.agentkit_message (LIKE public.agentkit_message)")
        values("SET LOCAL search_path TO north, public")
        run(migration.add_index)
        assert schemas_with_index() == ["north", "public"]
        run(migration.drop_index)
        assert schemas_with_index() == ["public"]
        transaction.set_rollback(True)
