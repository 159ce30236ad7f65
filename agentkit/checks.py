"""System checks. docs/reference/settings.md lists them by id."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from inspect import iscoroutinefunction
from typing import Any

from celery import current_app
from django.apps import AppConfig, apps
from django.conf import settings as django_settings
from django.contrib.auth import get_user_model
from django.core.checks import CheckMessage, Error, Warning, register
from django.core.files.storage import storages
from django.utils.module_loading import import_string

from agentkit.conf import Defaults, settings
from agentkit.definitions import registry
from agentkit.definitions.agents import is_middleware
from agentkit.definitions.budget import dollars
from agentkit.definitions.listeners import listeners
from agentkit.definitions.registry import OWN_PREFIXES
from agentkit.engine.transitions.spending import Cap
from agentkit.exceptions import ConfigurationError, suggest
from agentkit.formats import code_pages
from agentkit.providers import catalog, prices, tenant_entries
from agentkit.sql import database
from agentkit.streaming.encoders import ai_sdk

_MAY_BE_ZERO = {"MODEL_RETRIES", "MAX_REPAIRS", "MAX_RECOVERIES", "TIME_SLICE", "DEPLOY_GRACE", "MAX_FILES"}
_HOOKS = ("TENANT_RESOLVER", "TENANT_SETTINGS", "PERMISSION_CHECKER", "TURN_CONTEXT")


@register("agentkit")
def check(**_: Any) -> list[CheckMessage]:
    # The later checks read the settings, so they wait until those are sound.
    return list(_shapes()) or [*_entries(), *_models(), *_listeners(), *_timing(), *_broker(), *_sqlite(), *_schemas()]


def _shapes() -> Iterator[CheckMessage]:
    configured = getattr(django_settings, "AGENTKIT", {})
    if not isinstance(configured, Mapping):
        yield Error(f"AGENTKIT must be a dictionary, not {configured!r}.", id="agentkit.E002")
        return
    for name, value in configured.items():
        if name not in Defaults.__annotations__:
            yield Error(f"AGENTKIT has no key {name!r}.", suggest(name, Defaults.__annotations__), id="agentkit.E001")
        elif wanted := _wanted(name, value):
            hint = f"Leave it out to get the default, {getattr(Defaults, name)!r}."
            yield Error(f'AGENTKIT["{name}"] must be {wanted}.', hint, id="agentkit.E002")


def _wanted(name: str, value: object) -> str | None:
    default = getattr(Defaults, name)
    annotation = Defaults.__annotations__[name]
    if annotation == int | None:
        is_sound = value is None or (type(value) is int and value > 0)
        return None if is_sound else f"a positive whole number or None, not {value!r}"
    if annotation in (int, float):
        is_number = isinstance(value, int | annotation) and not isinstance(value, bool)
        if is_number and (value > 0 or (value == 0 and name in _MAY_BE_ZERO)):  # type: ignore[operator]
            return None
        return f"a positive {'whole ' if annotation is int else ''}number, not {value!r}"
    if isinstance(default, Mapping):
        is_sound = isinstance(value, Mapping) and all(isinstance(each, Mapping) for each in value.values())
        return None if is_sound else "a dictionary of dictionaries"
    if annotation is bool:
        return None if isinstance(value, bool) else "True or False"
    if annotation == Sequence[str]:
        is_sound = isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)
        return None if is_sound else "a list of strings"
    if isinstance(default, tuple):
        return None if isinstance(value, list | tuple) else "a list"
    return None if isinstance(value, annotation) else "a string"


def _entries() -> Iterator[CheckMessage]:
    readings: list[Callable[[], object]] = [
        *(partial(catalog.configuration, alias) for alias in settings.PROVIDERS),
        *(partial(prices.rates, model) for model in settings.PRICES),
        *(partial(Cap.parse, cap) for cap in settings.SPENDING_CAPS),
        partial(dollars, settings.MAX_REPLAY_COST, 'AGENTKIT["MAX_REPLAY_COST"]'),
        ai_sdk.configured_version,
    ]
    if settings.TEXT_ENCODINGS != Defaults.TEXT_ENCODINGS:  # or every start would import the detector
        readings.append(partial(code_pages.decode, b""))
    for read in readings:
        try:
            read()
        except ConfigurationError as error:
            yield Error(str(error), id="agentkit.E003")
    for name in _HOOKS:
        try:
            if (path := getattr(settings, name)) and iscoroutinefunction(import_string(path)):
                yield Error(f'AGENTKIT["{name}"] must be a plain function, not an async one.', id="agentkit.E003")
        except ImportError as error:
            yield Error(f'AGENTKIT["{name}"] can\'t be imported.', str(error), id="agentkit.E004")
    yield from _provider_values()
    yield from _middleware()
    if settings.REDIS_URL and not settings.REDIS_URL.startswith(("redis://", "rediss://", "unix://")):
        yield Error('AGENTKIT["REDIS_URL"] must begin with redis://, rediss:// or unix://.', id="agentkit.E003")
    if settings.STORAGE != Defaults.STORAGE and settings.STORAGE not in storages.backends:
        hint = suggest(settings.STORAGE, storages.backends)
        yield Error(f"STORAGES has no alias {settings.STORAGE!r}.", hint, id="agentkit.E003")


def _provider_values() -> Iterator[CheckMessage]:
    for alias, entry in settings.PROVIDERS.items():
        try:
            tenant_entries.check(entry, f'AGENTKIT["PROVIDERS"]["{alias}"]')
        except ConfigurationError as error:  # only a warning, since some other types work, such as 0 for False
            yield Warning(str(error), "A value from the environment is text until you convert it.", id="agentkit.W008")


def _middleware() -> Iterator[CheckMessage]:
    for path in settings.MIDDLEWARE:
        try:
            if not is_middleware(import_string(path)):
                hint = "It must be a plain function, not an async one, of the context, the request and get_reply."
                yield Error(f'{path!r} in AGENTKIT["MIDDLEWARE"] is no middleware.', hint, id="agentkit.E003")
        except ImportError as error:
            yield Error(f'{path!r} in AGENTKIT["MIDDLEWARE"] can\'t be imported.', str(error), id="agentkit.E004")


def _models() -> Iterator[CheckMessage]:
    users = {settings.DEFAULT_MODEL: 'AGENTKIT["DEFAULT_MODEL"]'}
    for agent in registry.agents.values():
        users |= dict.fromkeys(agent.named_models, f"Agent {agent.name!r}")
        if not (agent.model or settings.DEFAULT_MODEL or settings.TENANT_SETTINGS):
            hint = 'Pass model="provider:name", or set AGENTKIT["DEFAULT_MODEL"].'
            yield Warning(f"Agent {agent.name!r} has no model.", hint, id="agentkit.W003")
    for model, user in (dict.fromkeys(settings.PRICES, 'AGENTKIT["PRICES"]') | users).items():
        alias, _, name = model.partition(":")
        if model and not (name and alias in catalog.aliases()):
            hint = f'Models are written "provider:name". {suggest(alias, catalog.aliases())}'
            message = f"{user} names the model {model!r}, whose provider is unknown."
            if name and settings.TENANT_SETTINGS:
                hint += " If every tenant that uses it has a provider of that name, silence this check."
                yield Warning(message, hint, id="agentkit.W006")
            else:
                yield Error(message, hint, id="agentkit.E005")
        elif model and settings.SPENDING_CAPS and not prices.may_be_known(model):
            hint = 'Add it to AGENTKIT["PRICES"].'
            yield Warning(f"{user} names {model!r}, which has no price, so a cap refuses it.", hint, id="agentkit.W004")


def _listeners() -> Iterator[CheckMessage]:
    for listener in listeners:
        if listener.agent and listener.agent not in registry.agents and not listener.agent.startswith(OWN_PREFIXES):
            message = f"Listener {listener.name!r} is for the agent {listener.agent!r}, which is not registered."
            yield Warning(message, suggest(listener.agent, registry.agents), id="agentkit.W005")


def _timing() -> Iterator[CheckMessage]:
    if settings.HEARTBEAT_INTERVAL * 2 > settings.STALE_AFTER:
        yield Error(
            f"HEARTBEAT_INTERVAL ({settings.HEARTBEAT_INTERVAL}) is too slow for STALE_AFTER ({settings.STALE_AFTER}).",
            "One late beat would get a live turn swept. Make STALE_AFTER at least twice as long, better six times.",
            id="agentkit.E006",
        )


def _broker() -> Iterator[CheckMessage]:
    conf = current_app.conf
    if not (conf.broker_url or conf.broker_write_url or conf.task_always_eager):
        yield Warning(
            "Celery has no broker set, so turns sent with agentkit.send() or over the API will stay pending.",
            "Set CELERY_BROKER_URL, and import your Celery app in your project's __init__.py. "
            "agentkit.run() needs no broker.",
            id="agentkit.W001",
        )


def _sqlite() -> Iterator[CheckMessage]:
    connection = database.connection()
    if connection.vendor != "sqlite" or connection.is_in_memory_db():
        return
    if str(connection.settings_dict["OPTIONS"].get("transaction_mode")).upper() not in ("IMMEDIATE", "EXCLUSIVE"):
        yield Warning(
            'While a worker writes, your own SQLite transactions can fail with "database is locked".',
            'Give the database "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 30, '
            '"init_command": "PRAGMA journal_mode=WAL"}.',
            id="agentkit.W002",
        )


def _schemas() -> Iterator[CheckMessage]:
    user: Any = get_user_model()._meta.concrete_model
    reasons = {
        user._meta.app_config: "It holds the user model, and agentkit knows an owner only by id. Exporting or deleting "
        "one tenant's user would reach the conversations of other tenants' users of the same id.",
        apps.get_app_config("agentkit"): "Workers and the sweep look for turns in one schema, the public one, so turns "
        "stored in a tenant's would never run.",
    }
    for setting, names in _tenants_apps().items():
        for app, reason in reasons.items():
            if _is_listed(app, names):
                hint = f"{reason} List it only among the shared apps."
                yield Error(f"{app.name!r} can't be in {setting}.", hint, id="agentkit.E007")


def _tenants_apps() -> dict[str, Sequence[str]]:
    """The apps whose tables django-tenants puts in each tenant's schema, by the setting that lists them."""
    if not hasattr(django_settings, "TENANT_MODEL"):
        return {}
    if not getattr(django_settings, "HAS_MULTI_TYPE_TENANTS", False):
        return {"TENANT_APPS": getattr(django_settings, "TENANT_APPS", ())}
    public = getattr(django_settings, "PUBLIC_SCHEMA_NAME", "public")
    types = getattr(django_settings, "TENANT_TYPES", {})
    return {f'TENANT_TYPES["{name}"]["APPS"]': each.get("APPS", ()) for name, each in types.items() if name != public}


def _is_listed(app: AppConfig, names: Sequence[str]) -> bool:
    return app.name in names or f"{type(app).__module__}.{type(app).__name__}" in names
