from contextlib import contextmanager
from threading import local

entered = local()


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
