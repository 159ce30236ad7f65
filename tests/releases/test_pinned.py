"""Quick checks that what was released still stands."""

from django.db.migrations.loader import MigrationLoader

from tests.support.processes import ROOT


def columns(state):
    models = state.apps.get_app_config("agentkit").get_models(include_auto_created=True)
    return {(model._meta.db_table, field.column): field for model in models for field in model._meta.concrete_fields}


def test_released_migrations_and_databases_are_unchanged(release):
    assert release.digest_in(ROOT) == release.digest, "Restore them, and make the change in a new migration."


def test_a_column_added_to_a_released_table_is_nullable_or_has_a_database_default(release):
    """During a deploy, the released code still inserts rows without it."""
    loader = MigrationLoader(None)
    nodes = [(app, name) for app, name in loader.graph.nodes if app == "agentkit" and release.includes(name)]
    released = columns(loader.project_state(nodes))
    released_tables = {table for table, _ in released}

    required = {
        (table, column)
        for (table, column), field in columns(loader.project_state()).items()
        if table in released_tables and not (field.null or field.has_db_default() or field.generated)
    }

    assert required - released.keys() == set()
