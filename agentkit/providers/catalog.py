"""Providers by alias: the built-in ones, with AGENTKIT["PROVIDERS"] laid over them."""

import os
from collections.abc import Mapping
from typing import Any

from django.utils.module_loading import import_string

from agentkit.conf import settings
from agentkit.exceptions import ConfigurationError, suggest
from agentkit.providers.protocol import InProcess, Protocol
from agentkit.providers.types import Provider

PROTOCOLS = {
    "openai-chat": "agentkit.providers.openai_chat.OpenAIChat",
    "openai-responses": "agentkit.providers.openai_responses.OpenAIResponses",
    "anthropic": "agentkit.providers.anthropic.Anthropic",
}

QUIRKS = {
    "api-key-header",  # the key goes in `api-key`
    "max-completion-tokens",  # `max_tokens` is refused
    "nine-character-ids",  # call ids are nine letters or digits
    "no-cache-control",  # Anthropic's cache markers are refused or unwanted
    "no-stream-options",  # `stream_options` is refused
    "no-user-after-tool",  # an assistant message must come between them
    "reasoning-content",  # every assistant message with calls needs `reasoning_content`
    "thought-signature",  # every assistant message with calls needs a thought signature
}

DEFAULTS: dict[str, Any] = {
    "PROTOCOL": "openai-chat",
    "BASE_URL": "",
    "API_KEY": "",
    "STREAM": True,
    "TIMEOUT": 300,
    "HEADERS": {},
    "QUIRKS": (),
}

BUILT_IN: dict[str, dict[str, Any]] = {
    "openai": {
        "PROTOCOL": "openai-responses",
        "BASE_URL": "https://api.openai.com/v1",
        "QUIRKS": ["max-completion-tokens"],
    },
    "anthropic": {"PROTOCOL": "anthropic", "BASE_URL": "https://api.anthropic.com/v1"},
    "gemini": {"BASE_URL": "https://generativelanguage.googleapis.com/v1beta/openai", "QUIRKS": ["thought-signature"]},
    "azure": {"QUIRKS": ["api-key-header", "max-completion-tokens"]},
    "openrouter": {"BASE_URL": "https://openrouter.ai/api/v1"},
    "groq": {"BASE_URL": "https://api.groq.com/openai/v1"},
    "mistral": {
        "BASE_URL": "https://api.mistral.ai/v1",
        "QUIRKS": ["nine-character-ids", "no-stream-options", "no-user-after-tool"],
    },
    "deepseek": {"BASE_URL": "https://api.deepseek.com", "QUIRKS": ["reasoning-content"]},
    "ollama": {"BASE_URL": "http://localhost:11434/v1"},
}

KEY_VARIABLES = {
    "openai": ["OPENAI_API_KEY"],
    "anthropic": ["ANTHROPIC_API_KEY"],
    "gemini": ["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    "azure": ["AZURE_OPENAI_API_KEY"],
    "openrouter": ["OPENROUTER_API_KEY"],
    "groq": ["GROQ_API_KEY"],
    "mistral": ["MISTRAL_API_KEY"],
    "deepseek": ["DEEPSEEK_API_KEY"],
}

# Each variable, and the path that its vendor's convention leaves off it.
ADDRESS_VARIABLES = {
    "openai": ("OPENAI_BASE_URL", ""),
    "anthropic": ("ANTHROPIC_BASE_URL", "/v1"),
    "azure": ("AZURE_OPENAI_ENDPOINT", "/openai/v1"),
    "ollama": ("OLLAMA_HOST", "/v1"),
}


def aliases() -> set[str]:
    return {*BUILT_IN, *settings.PROVIDERS}


def configuration(alias: str) -> dict[str, Any]:
    """A provider's settings, checked, without what the environment adds."""
    if alias not in aliases():
        raise ConfigurationError(
            f'There is no provider {alias!r}. {suggest(alias, aliases())} Add your own to AGENTKIT["PROVIDERS"].'
        )
    options = {**DEFAULTS, **BUILT_IN.get(alias, {}), **settings.PROVIDERS.get(alias, {})}
    where = f'AGENTKIT["PROVIDERS"]["{alias}"]'
    for key in options.keys() - DEFAULTS.keys():
        raise ConfigurationError(f"{where} has the unknown key {key!r}. {suggest(key, DEFAULTS)}")
    for quirk in set(options["QUIRKS"]) - QUIRKS:
        raise ConfigurationError(f"{where} has the unknown quirk {quirk!r}. {suggest(quirk, QUIRKS)}")
    is_remote = not issubclass(protocol_class(options["PROTOCOL"]), InProcess)
    if is_remote and alias not in BUILT_IN and not options["BASE_URL"]:
        raise ConfigurationError(f'{where} needs a "BASE_URL", such as "http://127.0.0.1:8080/v1".')
    if options["BASE_URL"] and not str(options["BASE_URL"]).strip().lower().startswith(("http://", "https://")):
        raise ConfigurationError(f'{where} needs a "BASE_URL" that begins with http:// or https://.')
    return options


def get_provider(alias: str) -> Provider:
    options = configuration(alias)
    return Provider(
        alias=alias,
        protocol=options["PROTOCOL"],
        base_url=_address(alias, options["BASE_URL"]),
        api_key=_key(alias, options["API_KEY"]),
        stream=options["STREAM"],
        timeout=options["TIMEOUT"],
        headers=options["HEADERS"],
        quirks=frozenset(options["QUIRKS"]),
    )


def settings_for(model: str, model_settings: Mapping[str, Any]) -> dict[str, Any]:
    """An agent's `model_settings` for one model: the shared keys, and those under its provider's alias."""
    known = aliases()
    shared = {key: value for key, value in model_settings.items() if not (key in known and isinstance(value, Mapping))}
    options = {**shared, **model_settings.get(model.partition(":")[0], {})}
    for spelling in ("max_completion_tokens", "max_output_tokens"):
        if spelling in options:
            options["max_tokens"] = options.pop(spelling)
    return options


def protocol_class(name: str) -> type[Protocol]:
    try:
        found = import_string(PROTOCOLS.get(name, name))
    except ImportError as error:
        raise ConfigurationError(f"There is no protocol {name!r} ({error}). {suggest(name, PROTOCOLS)}") from error
    if not (isinstance(found, type) and issubclass(found, Protocol)):
        raise ConfigurationError(f"{name} is not a subclass of agentkit.providers.Protocol.")
    return found


def _address(alias: str, configured: str) -> str:
    variable, path = ADDRESS_VARIABLES.get(alias, ("", ""))
    address = os.environ.get(variable, "").strip().rstrip("/")
    if not address or settings.PROVIDERS.get(alias, {}).get("BASE_URL"):
        if variable and not configured:
            raise _missing(alias, "address", variable, "BASE_URL")
        return configured.strip()
    if "://" not in address:  # as OLLAMA_HOST is usually written
        address = f"http://{address}" if ":" in address else f"http://{address}:11434"
    return address if address.endswith(path) else address + path


def _key(alias: str, configured: str | None) -> str:
    variables = KEY_VARIABLES.get(alias, [])
    key = next(filter(None, [configured, *map(os.environ.get, variables)]), "").strip()
    if variables and not key:
        raise _missing(alias, "API key", variables[0], "API_KEY")
    if not (key.isascii() and key.isprintable()):
        raise ConfigurationError(f"The API key of provider {alias!r} holds a character that no header can carry.")
    return key


def _missing(alias: str, what: str, variable: str, key: str) -> ConfigurationError:
    return ConfigurationError(
        f"Provider {alias!r} has no {what}. Set the environment variable {variable} where the worker runs, "
        f'or AGENTKIT = {{"PROVIDERS": {{"{alias}": {{"{key}": "..."}}}}}}.'
    )
