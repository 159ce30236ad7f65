"""The `max_tokens` to send where there must be one. A model's thinking comes out of it too."""

import re

from agentkit.providers.types import Request, token_count

DEFAULT = 8192
# For a model that decides for itself how long to think. Each of those can write at least twice as much.
DEFAULT_WITH_THINKING = 32_000

_THINKS_BY_DEFAULT = re.compile(r"claude-(fable|mythos|(opus|sonnet|haiku)-([5-9]|latest))")


def least(request: Request) -> int:
    """The project's limit or the default, with room for an answer after any thinking budget."""
    budget = _budget(request)
    if request.max_tokens and request.max_tokens > budget:
        return request.max_tokens
    return budget + (request.max_tokens or DEFAULT)


def preferred(request: Request) -> int:
    thinking = request.settings.get("thinking")
    kind = thinking.get("type") if isinstance(thinking, dict) else None
    thinks_freely = kind == "adaptive" or (kind is None and _THINKS_BY_DEFAULT.search(request.model))
    return max(least(request), DEFAULT_WITH_THINKING) if thinks_freely and not request.max_tokens else least(request)


def _budget(request: Request) -> int:
    """As Anthropic spells it, or OpenRouter."""
    settings = dict(request.settings)
    return token_count(settings, "thinking", "budget_tokens") or token_count(settings, "reasoning", "max_tokens")
