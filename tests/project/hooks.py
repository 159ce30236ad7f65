from contextlib import contextmanager
from threading import local

from django.db import connection, transaction

entered = local()
# By tenant: its settings, or a function that gives them.
own_settings = {}


def settings_for(tenant):
    own = own_settings.get(tenant, {})
    return own() if callable(own) else own


def tenant_from_header(request):
    return request.headers.get("X-Tenant", "")


def has_permission_in_tenant(user, permission, tenant):
    return user.groups.filter(name=f"{tenant}:{permission}").exists()


@contextmanager
def enter_tenant(turn):
    entered.tenant = turn.conversation.tenant
    try:
        yield
    finally:
        del entered.tenant


@contextmanager
def in_tenants_schema(turn):
    """The tenant is the name of a schema. With none, the turn stays in the public one."""
    schema = connection.ops.quote_name(turn.conversation.tenant or "public")
    with connection.cursor() as cursor:
        cursor.execute(f"SET search_path TO {schema}, public")
    try:
        yield
    finally:
        with connection.cursor() as cursor:
            cursor.execute("RESET search_path")


def tenant_role():
    """Roles belong to the whole server, so each test database has its own."""
    return f"{connection.settings_dict['NAME']}_tenant"


@contextmanager
def under_row_level_security(turn):
    with transaction.atomic():
        with connection.cursor() as cursor:
            cursor.execute("SELECT set_config('app.tenant', %s, true)", [turn.conversation.tenant])
            cursor.execute(f"SET LOCAL ROLE {tenant_role()}")
        yield


@contextmanager
def enter_shop_in_metadata(turn):
    entered.tenant = turn.conversation.metadata["shop"]
    try:
        yield
    finally:
        del entered.tenant
