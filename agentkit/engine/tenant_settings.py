"""Asking the project for a tenant's settings, and for keys that expire.

These functions handle keys, so their exceptions may quote one. Only an exception's type and place are kept.
"""

import logging
import traceback
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, TypeVar

from django.db import connections, transaction
from django.utils.module_loading import import_string

from agentkit.conf import PLATFORM, TenantSettings, settings
from agentkit.definitions.agents import is_model_name
from agentkit.engine import turn_context
from agentkit.engine.crashes import CRASHES
from agentkit.engine.transitions.spending import Cap
from agentkit.exceptions import ConfigurationError, shorten, suggest
from agentkit.models import Conversation, Turn
from agentkit.providers import Provider, catalog, prices, tenant_entries
from agentkit.sql.retries import retrying
from agentkit.text import clean

T = TypeVar("T")
logger = logging.getLogger(__name__)

_KINDS: dict[str, tuple[Any, str]] = {
    "DEFAULT_MODEL": (str | None, "text"),
    "PROVIDERS": (Mapping, "a dictionary"),
    "PRICES": (Mapping, "a dictionary"),
    "SPENDING_CAPS": (list | tuple, "a list"),
    "MAX_RUNNING_TURNS": (int | None, "a whole number or None"),
}


class LookupFailed(ConfigurationError):
    """`detail` is for staff."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


def detail_of(error: Exception) -> str:
    return clean(f"{error}\n{error.detail}".strip()) if isinstance(error, LookupFailed) else str(error)


def apply_to(conversation: Conversation) -> bool:
    return bool(settings.TENANT_SETTINGS and conversation.tenant)


def look_up(turn: Turn) -> TenantSettings:
    """For a worker, with no lock held."""
    if not apply_to(turn.conversation):
        return PLATFORM
    if turn.is_side_turn:  # the project's code is told of the turn that made the call
        asking = Turn.objects.select_related("conversation").filter(tool_executions=turn.parent_tool_execution_id)
        turn = retrying(asking.first) or turn
    return _checked(_call("TENANT_SETTINGS", turn, partial(_ask, turn.conversation.tenant)))


def look_up_for_sending(conversation: Conversation) -> TenantSettings | None:
    """None if that fails. The turn is then stored all the same, and its worker will report the cause."""
    if not apply_to(conversation):
        return PLATFORM

    def ask() -> TenantSettings:
        with ExitStack() as savepoints:  # so that a failed query doesn't break the caller's transaction
            for connection in connections.all(initialized_only=True):
                if connection.in_atomic_block:
                    savepoints.enter_context(transaction.atomic(connection.alias))
            return _checked(_ask(conversation.tenant))

    with suppress(Exception):
        return turn_context.call_for_verb(Turn(conversation=conversation, agent_name=conversation.agent_name), ask)
    return None


def provider_for(turn: Turn, model: str, tenant: TenantSettings) -> Provider:
    alias = model.partition(":")[0]
    return catalog.get_provider(alias, tenant, partial(_call, f"The API_KEY function of provider {alias!r}", turn))


def _ask(tenant: str) -> object:
    return import_string(settings.TENANT_SETTINGS or "")(tenant)


def _call(name: str, turn: Turn, function: Callable[[], T]) -> T:
    def in_context() -> T:
        with turn_context.project_code(turn):
            return function()

    try:
        return retrying(in_context, may_quote_secrets=True)
    except CRASHES:
        raise
    except Exception as error:
        kind = type(error).__qualname__
        frames = traceback.extract_tb(error.__traceback__)
        places = "".join(f'  File "{each.filename}", line {each.lineno}, in {each.name}\n' for each in frames)
    detail = f"{places}{kind} (its message is left out, since it may quote a key)"
    logger.error("%s raised, for turn %s:\n%s", name, turn.pk, detail)
    # Raised out here, so that the original is not even its context.
    raise LookupFailed(f"{name} raised {kind}.", detail)


def _checked(given: object) -> TenantSettings:
    try:
        tenant = TenantSettings(_in_shape(given))
        for alias, entry in tenant.own_providers.items():
            tenant_entries.check(entry, tenant.where("PROVIDERS", alias))
            catalog.configuration(alias, tenant)
        for model in tenant.own.get("PRICES", ()):
            prices.rates(model, tenant)
        for cap in tenant.own.get("SPENDING_CAPS", ()):
            Cap.parse(cap, tenant)
    except ConfigurationError as error:
        raise LookupFailed(f"TENANT_SETTINGS gave settings that can't be used. {error}") from None
    except CRASHES:
        raise
    except Exception as error:  # such as from importing a PROTOCOL
        kind = type(error).__qualname__
        raise LookupFailed(f"TENANT_SETTINGS gave settings that can't be used. Reading them raised {kind}.") from None
    return tenant


def _in_shape(given: object) -> dict[str, Any]:
    """The errors name types and not values, since a key may have been put in the wrong place."""
    if not isinstance(given, Mapping):
        raise ConfigurationError(f"It must return a dictionary, not {type(given).__name__}.")
    own = dict(given)
    for key, value in own.items():
        if key not in _KINDS:
            raise ConfigurationError(f"A tenant can't have its own {shorten(key, 30)!r}. {suggest(key, _KINDS)}")
        kind, wanted = _KINDS[key]
        if isinstance(value, bool) or not isinstance(value, kind):
            raise ConfigurationError(f"{key} must be {wanted}, not {type(value).__name__}.")
        if kind is Mapping:
            if not all(isinstance(name, str) and isinstance(entry, Mapping) for name, entry in value.items()):
                raise ConfigurationError(f"{key} must have a dictionary under each name.")
            own[key] = {name: dict(entry) for name, entry in value.items()}
    if own.get("DEFAULT_MODEL") and not is_model_name(own["DEFAULT_MODEL"]):
        raise ConfigurationError('DEFAULT_MODEL must be in the form "provider:name", such as "openai:gpt-5-mini".')
    if (limit := own.get("MAX_RUNNING_TURNS")) is not None and limit < 1:
        raise ConfigurationError(f"MAX_RUNNING_TURNS must be at least 1, or None for no limit. It is {limit}.")
    return own
