"""Providers by alias: the built-in ones, with AGENTKIT["PROVIDERS"] laid over them, and a tenant's over those."""

import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from django.utils.module_loading import import_string

from agentkit.conf import PLATFORM, TenantSettings, settings
from agentkit.exceptions import ConfigurationError, shorten, suggest
from agentkit.providers import tenant_entries
from agentkit.providers.protocol import InProcess, Protocol
from agentkit.providers.types import Provider
from agentkit.seams import Seam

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


def aliases(tenant: TenantSettings = PLATFORM) -> set[str]:
    return {*BUILT_IN, *settings.PROVIDERS, *tenant.own_providers}


def configuration(alias: str, tenant: TenantSettings = PLATFORM) -> dict[str, Any]:
    """A provider's settings, checked, without what the environment adds."""
    if alias not in (known := aliases(tenant)):
        raise ConfigurationError(
            f'There is no provider {alias!r}. {suggest(alias, known)} Add your own to AGENTKIT["PROVIDERS"].'
        )
    platforms = {**DEFAULTS, **BUILT_IN.get(alias, {}), **settings.PROVIDERS.get(alias, {})}
    options = tenant_entries.laid_over(platforms, tenant.own_providers.get(alias, {}))
    where = tenant.where("PROVIDERS", alias)
    for key in options.keys() - DEFAULTS.keys():
        raise ConfigurationError(f"{where} has the unknown key {shorten(key, 30)!r}. {suggest(key, DEFAULTS)}")
    if not (isinstance(options["PROTOCOL"], str) and isinstance(options["QUIRKS"], Iterable)):
        raise ConfigurationError(f'{where} needs text as its "PROTOCOL", and a list as its "QUIRKS".')
    for quirk in set(map(str, options["QUIRKS"])) - QUIRKS:
        raise ConfigurationError(f"{where} has the unknown quirk {quirk!r}. {suggest(quirk, QUIRKS)}")
    is_remote = not issubclass(protocol_class(options["PROTOCOL"]), InProcess)
    if is_remote and alias not in BUILT_IN and not options["BASE_URL"]:
        remedy = 'needs a "BASE_URL", such as "http://127.0.0.1:8080/v1".'
        if alias not in aliases():
            advice = suggest(alias.lower(), aliases())
            raise ConfigurationError(f"{where} is none of the platform's providers. {advice} A new one {remedy}")
        raise ConfigurationError(f"{where} {remedy}")
    if options["BASE_URL"] and not str(options["BASE_URL"]).strip().lower().startswith(("http://", "https://")):
        raise ConfigurationError(f'{where} needs a "BASE_URL" that begins with http:// or https://.')
    return options


@Seam
def get_provider(
    alias: str, tenant: TenantSettings = PLATFORM, fetch_key: Callable[[Callable[[], Any]], Any] = operator.call
) -> Provider:
    """`fetch_key` calls an API_KEY that is a function."""
    options = configuration(alias, tenant)
    own = tenant.own_providers.get(alias, {})
    key = options["API_KEY"]
    if callable(key):
        key = fetch_key(key)
        if not (isinstance(key, str) and key.strip()):
            raise ConfigurationError(f"The API_KEY function of provider {alias!r} must return the key, as text.")
    # The environment holds the platform's address and key, which a tenant's own must never give way to.
    address = tenant_entries.address_in(own)
    if not address and "API_KEY" not in own:
        key = _platforms_key(alias, key)
    elif not address and not (key or "").strip():
        raise ConfigurationError(f"The tenant's API key for provider {alias!r} is blank.")
    provider = Provider(
        alias=alias,
        protocol=options["PROTOCOL"],
        base_url=address or _address(alias, options["BASE_URL"]),
        api_key=_for_header(alias, key or ""),
        stream=options["STREAM"],
        timeout=options["TIMEOUT"],
        headers=options["HEADERS"],
        quirks=frozenset(options["QUIRKS"]),
    )
    return _without_headers_over_key(provider) if "API_KEY" in own and "HEADERS" not in own else provider


def _without_headers_over_key(provider: Provider) -> Provider:
    """A header of the platform's would replace the one that carries a tenant's key, and the platform would pay."""
    rendered = protocol_class(provider.protocol)(provider, lambda channel, text: None).render_headers()
    with_key = {name.lower() for name, value in rendered.items() if provider.api_key in value}
    kept = {name: value for name, value in provider.headers.items() if name.lower() not in with_key}
    return replace(provider, headers=kept)


def settings_for(model: str, model_settings: Mapping[str, Any], tenant: TenantSettings = PLATFORM) -> dict[str, Any]:
    """An agent's `model_settings` for one model: the shared keys, and those under its provider's alias."""
    known = aliases(tenant)
    shared = {key: value for key, value in model_settings.items() if not (key in known and isinstance(value, Mapping))}
    alias = model.partition(":")[0]
    if not isinstance(own := model_settings.get(alias, {}), Mapping):
        raise ConfigurationError(
            f'An agent\'s model_settings["{alias}"] must be a dictionary of settings for that provider, '
            f"not {type(own).__name__}."
        )
    options = {**shared, **own}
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


def _platforms_key(alias: str, configured: str | None) -> str:
    variables = KEY_VARIABLES.get(alias, [])
    key = next(filter(None, [configured, *map(os.environ.get, variables)]), "").strip()
    if variables and not key:
        raise _missing(alias, "API key", variables[0], "API_KEY")
    return key


def _for_header(alias: str, key: str) -> str:
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise ConfigurationError(f"The API key of provider {alias!r} holds a character that no header can carry.")
    return key


def _missing(alias: str, what: str, variable: str, key: str) -> ConfigurationError:
    return ConfigurationError(
        f"Provider {alias!r} has no {what}. Set the environment variable {variable} where the worker runs, "
        f'or AGENTKIT = {{"PROVIDERS": {{"{alias}": {{"{key}": "..."}}}}}}.'
    )
