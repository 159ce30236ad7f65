"""Where OpenAI's models differ from each other. Their names are all that tells them apart."""

import re
from dataclasses import replace
from typing import Any

from agentkit.providers.history import pdfs_in
from agentkit.providers.types import Provider, Request


def version(model: str) -> tuple[int, int]:
    """(0, 0) for a name with no GPT version in it. Azure's "gpt-35" is one of those."""
    found = re.search(r"gpt-(\d)(?:\.(\d{1,2}))?(?!\d)", model.lower())
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def caches_instructions(model: str) -> bool:
    """Later models read the Responses API's `instructions` after the input, where nothing is cached."""
    return version(model) < (6, 2)


def may_reason(model: str) -> bool:
    return version(model)[0] not in (3, 4)


def needs_responses(provider: Provider, request: Request) -> bool:
    """Whether Azure would refuse this on Chat Completions. Other vendors' deployments may have nothing else."""
    if "gpt-on-responses" not in provider.quirks or provider.protocol != "openai-chat":
        return False
    if "/deployments/" in provider.base_url:  # the older kind of address, which has no Responses beneath it
        return False
    number = version(request.model)
    effort = request.settings.get("reasoning_effort") or ("medium" if number > (5, 4) else "none")
    if request.tools and number >= (5, 4) and effort != "none":
        return True
    is_openais = number >= (4, 0) or re.match(r"o\d\b", request.model.lower()) is not None
    return is_openais and any(map(pdfs_in, request.messages))


def for_responses(request: Request) -> Request:
    """The request with its Chat Completions settings as the Responses API spells them."""
    settings: dict[str, Any] = dict(request.settings)
    if effort := settings.pop("reasoning_effort", None):
        settings["reasoning"] = {"effort": effort, **settings.get("reasoning", {})}
    if verbosity := settings.pop("verbosity", None):
        settings["text"] = {"verbosity": verbosity, **settings.get("text", {})}
    if form := settings.pop("response_format", None):
        settings["text"] = {
            "format": {"type": form.get("type"), **form.get("json_schema", {})},
            **settings.get("text", {}),
        }
    return replace(request, settings=settings)
