"""On PostgreSQL, an index of the words in messages, for the admin's search. Other databases have no counterpart.

It is built while workers go on writing, so outside a transaction. If that is cut short, migrate again.
"""

from django.db import migrations, router

NAME = "agentkit_msg_words"

# The first column, from the inside out:
# - The text blocks, as JSON.
# - Their first 100,000 characters. Each adds at most 8 bytes to a tsvector, which fails the insert if it passes 1 MB.
# - A space for each of JSON's escapes and each mark. The parser would keep an address whole, and drop what looks
#   like a tag.
# - Spaces around each character of a script that is written without any, and around each 60 of a longer word.
# The second is the day, so that a search for a common word can keep to the latest messages.
# A tool's result, and a tool call that comes with no words, are left out, so that a plain step adds nothing.
# Whichever insert fills the pending list has to merge it, so the list is kept short.
DEFINITION = r"""
    USING gin (
        to_tsvector('simple', regexp_replace(regexp_replace(
            left(jsonb_path_query_array(blocks, '$[*] ? (@.type == "text").text')::text, 100000),
            '\\u....|\\.|[\u0001-\u001f\u0021-\u002f\u003a-\u0040\u005b-\u0060\u007b-\u00bf\u00d7\u00f7\u060c\u061f\u0964\u2000-\u2bff\u3000-\u303f\ufe00-\ufe0f\uff01-\uff0f\uff1a-\uff20\U0001f000-\U0001faff]', ' ', 'g'),
            '[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^ \u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{60}', ' \& ', 'g')),
        (ARRAY[(created_at AT TIME ZONE 'UTC')::date])
    )
    WITH (gin_pending_list_limit = 64)
    WHERE blocks @> '[{"type": "text"}]'
"""


def add_index(apps, schema_editor):
    if _applies(apps, schema_editor):
        drop_index(apps, schema_editor)  # a build that was cut short leaves an index that no query may use
        schema_editor.execute(f"CREATE INDEX {_how(schema_editor)} {NAME} ON agentkit_message {DEFINITION}", None)


def drop_index(apps, schema_editor):
    if not _applies(apps, schema_editor):
        return
    with schema_editor.connection.cursor() as cursor:
        # By its table, since another schema on the search path may have an index of this name.
        cursor.execute(
            "SELECT indexrelid::regclass::text FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid "
            "WHERE indrelid = 'agentkit_message'::regclass AND relname = %s",
            [NAME],
        )
        found = cursor.fetchall()
    for (name,) in found:
        schema_editor.execute(f"DROP INDEX {_how(schema_editor)} {name}", None)


def _applies(apps, schema_editor):
    connection = schema_editor.connection
    message = apps.get_model("agentkit", "Message")
    return connection.vendor == "postgresql" and router.allow_migrate_model(connection.alias, message)


def _how(schema_editor):
    """A new tenant's schema may be migrated inside a transaction. Its empty table needn't wait for others' to end."""
    connection = schema_editor.connection
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_relation_size('agentkit_message') > 0")
        (has_rows,) = cursor.fetchone()
    return "CONCURRENTLY" if has_rows and not connection.in_atomic_block else ""


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("agentkit", "0006_people")]
    operations = [migrations.RunPython(add_index, drop_index, hints={"model_name": "message"})]
