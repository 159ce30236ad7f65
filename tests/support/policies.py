"""Row-level security on the table that tools write to, for a role that may use none of agentkit's tables."""

from contextlib import contextmanager

from django.db import connection

from tests.project.hooks import tenant_role
from tests.support.schemas import TABLE


@contextmanager
def row_level_security():
    role = tenant_role()
    with connection.cursor() as cursor:
        cursor.execute(f"""
            CREATE ROLE {role};
            GRANT ALL ON {TABLE}, desk_person TO {role};
            ALTER TABLE {TABLE} ADD tenant text DEFAULT current_setting('app.tenant', true), ENABLE ROW LEVEL SECURITY;
            CREATE POLICY own_rows ON {TABLE} USING (tenant = current_setting('app.tenant'))
        """)
    try:
        yield
    finally:
        with connection.cursor() as cursor:
            cursor.execute(f"""
                ALTER TABLE {TABLE} DROP tenant CASCADE, DISABLE ROW LEVEL SECURITY;
                DROP OWNED BY {role};
                DROP ROLE {role}
            """)


def notes_of(tenant):
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT note FROM {TABLE} WHERE tenant = %s ORDER BY id", [tenant])
        return [note for (note,) in cursor.fetchall()]
