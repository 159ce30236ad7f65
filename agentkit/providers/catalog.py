"""Providers by alias: the built-in ones, with AGENTKIT["PROVIDERS"] laid over them."""

import os
import re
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
    "32-mb-requests",  # a larger request is refused, so it is not sent
    "api-key-header",  # the key goes in `api-key`
    "ask-encrypted-reasoning",  # Responses leaves out encrypted reasoning unless it is asked for
    "claude-cache-control",  # Claude needs Anthropic's cache markers on Chat Completions
    "gpt-on-responses",  # what GPT deployments refuse on Chat Completions goes to Responses
    "inline-refs",  # `$ref` in a tool's schema is dropped
    "max-completion-tokens",  # `max_tokens` is refused
    "nine-character-ids",  # call ids are nine letters or digits
    "no-cache-control",  # Anthropic's cache markers are refused or unwanted
    "no-pdf",  # Chat Completions takes no PDF
    "no-stream-options",  # `stream_options` is refused
    "no-user-after-tool",  # an assistant message must come between them
    "pdf-as-document-url",  # a PDF is a `document_url` part
    "pdf-as-image-url",  # a PDF is an `image_url` part
    "reasoning-content",  # every assistant message with calls needs `reasoning_content`
    "reports-cost",  # `usage.cost` is the call's price in dollars
    "thought-signature",  # every assistant message with calls needs a thought signature
    "unknown-finish-is-stop",  # the server has a word of its own for a normal end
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
    "anthropic": {"PROTOCOL": "anthropic", "BASE_URL": "https://api.anthropic.com/v1", "QUIRKS": ["32-mb-requests"]},
    "gemini": {
        "BASE_URL": "https://generativelanguage.googleapis.com/v1beta/openai",
        "QUIRKS": ["pdf-as-image-url", "thought-signature"],
    },
    "azure": {
        "QUIRKS": ["api-key-header", "ask-encrypted-reasoning", "gpt-on-responses", "max-completion-tokens", "no-pdf"]
    },
    "azure-responses": {"PROTOCOL": "openai-responses", "QUIRKS": ["api-key-header", "ask-encrypted-reasoning"]},
    "openrouter": {"BASE_URL": "https://openrouter.ai/api/v1", "QUIRKS": ["claude-cache-control", "reports-cost"]},
    "groq": {"BASE_URL": "https://api.groq.com/openai/v1", "QUIRKS": ["no-pdf"]},
    "mistral": {
        "BASE_URL": "https://api.mistral.ai/v1",
        "QUIRKS": ["nine-character-ids", "no-stream-options", "no-user-after-tool", "pdf-as-document-url"],
    },
    "deepseek": {"BASE_URL": "https://api.deepseek.com", "QUIRKS": ["no-pdf", "reasoning-content"]},
    "ollama": {"BASE_URL": "http://localhost:11434/v1", "QUIRKS": ["inline-refs", "no-pdf"]},
}

KEY_VARIABLES = {
    "openai": ["OPENAI_API_KEY"],
    "anthropic": ["ANTHROPIC_API_KEY"],
    "gemini": ["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    "azure": ["AZURE_OPENAI_API_KEY"],
    "azure-responses": ["AZURE_OPENAI_API_KEY"],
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
    "azure-responses": ("AZURE_OPENAI_ENDPOINT", "/openai/v1"),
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
    address = os.environ.get(variable, "").strip("\"' \t\r\n").rstrip("/")
    if not address or settings.PROVIDERS.get(alias, {}).get("BASE_URL"):
        if variable and not configured:
            raise _missing(alias, "address", variable, "BASE_URL")
        return configured.strip()
    if alias == "ollama":
        address = _ollama_address(address)
    elif "://" not in address:
        has_own_port = re.match(r"[^/]*:(?!443\b)\d+(/|$)", address)
        address = f"http://{address}" if has_own_port else f"https://{address}"
    return address if address.endswith(path) else address + path


def _ollama_address(address: str) -> str:
    """OLLAMA_HOST is also where the server listens, so the scheme, the host and the port may each be left out."""
    scheme, _, rest = address.rpartition("://")
    host, slash, path = rest.partition("/")
    if host.count(":") > 1 and "[" not in host:
        host = f"[{host}]"
    if host.startswith(":"):
        host = f"127.0.0.1{host}"
    if not scheme and not re.search(r":\d+$", host):
        host += ":11434"
    return f"{scheme or 'http'}://{host}{slash}{path}"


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
