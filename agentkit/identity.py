"""The project's own answers to "which tenant?" and "may they?", from the functions that its settings name."""

import inspect
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.utils.module_loading import import_string

from agentkit.conf import settings
from agentkit.exceptions import ConfigurationError
from agentkit.text import clean


def plain_answer(answer: object, asked: str) -> object:
    """What an async function returns is always true, so it would let everyone in."""
    if inspect.isawaitable(answer):
        if inspect.iscoroutine(answer):
            answer.close()
        raise ConfigurationError(f"{asked} must be a plain function, not an async one.")
    return answer


def tenant_of(request: Any) -> str:
    if not settings.TENANT_RESOLVER:
        return ""
    tenant = plain_answer(import_string(settings.TENANT_RESOLVER)(request), 'AGENTKIT["TENANT_RESOLVER"]')
    return "" if tenant is None else str(getattr(tenant, "pk", tenant))


def is_user(value: object) -> bool:
    """Whether it is a saved user, which a row can refer to. A lazy object and a proxy model's instance count."""
    model: Any = get_user_model()._meta.concrete_model
    if not isinstance(value, model) or value.pk is None:
        return False
    if not value._state.adding:
        return True
    # It may be new, with a default key, or be built from a token's claims to stand for a row that exists.
    try:
        return bool(model._base_manager.filter(pk=value.pk).exists())
    except (ValidationError, ValueError, TypeError):
        return False


def is_active(user: Any) -> bool:
    return user is not None and user.is_authenticated and bool(getattr(user, "is_active", True))


def has_permission(user: Any, permission: str, tenant: str) -> bool:
    if not is_active(user):
        return False
    if settings.PERMISSION_CHECKER:
        answer = import_string(settings.PERMISSION_CHECKER)(user, permission, tenant)
        return bool(plain_answer(answer, 'AGENTKIT["PERMISSION_CHECKER"]'))
    # A custom user model need not have permissions at all.
    return hasattr(user, "has_perm") and bool(user.has_perm(permission))


def turn_context(turn: Any) -> AbstractContextManager[object]:
    return import_string(settings.TURN_CONTEXT)(turn) if settings.TURN_CONTEXT else nullcontext()


def display_name(user: Any) -> str:
    """What an owner is told that a member of staff is called. Never a whole email address."""
    given = getattr(user, "get_short_name", str)() or getattr(user, "get_full_name", str)()
    return clean(str(given or user.get_username())).partition("@")[0][:150]
