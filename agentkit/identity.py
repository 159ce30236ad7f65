"""The project's own answers to "which tenant?" and "may they?", from the functions that its settings name."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from django.utils.module_loading import import_string

from agentkit.conf import settings


def tenant_of(request: Any) -> str:
    tenant = import_string(settings.TENANT_RESOLVER)(request) if settings.TENANT_RESOLVER else None
    return "" if tenant is None else str(getattr(tenant, "pk", tenant))


def is_active(user: Any) -> bool:
    return user is not None and user.is_authenticated and bool(getattr(user, "is_active", True))


def has_permission(user: Any, permission: str, tenant: str) -> bool:
    if not is_active(user):
        return False
    if settings.PERMISSION_CHECKER:
        return bool(import_string(settings.PERMISSION_CHECKER)(user, permission, tenant))
    # A custom user model need not have permissions at all.
    return hasattr(user, "has_perm") and bool(user.has_perm(permission))


def turn_context(turn: Any) -> AbstractContextManager[object]:
    return import_string(settings.TURN_CONTEXT)(turn) if settings.TURN_CONTEXT else nullcontext()
