"""What a call costs, in US dollars: from AGENTKIT["PRICES"], else from genai-prices' bundled data."""

from decimal import Decimal, InvalidOperation
from functools import cache

from agentkit.conf import settings
from agentkit.exceptions import ConfigurationError, suggest
from agentkit.providers.types import Usage

_RATES = ("input", "output", "cached_input", "cache_write")
# Only these: a model served under a project's own alias has its own price, whatever its name.
_VENDORS = {"gemini": "google"} | {
    alias: alias for alias in ("openai", "anthropic", "azure", "openrouter", "groq", "mistral", "deepseek")
}
_PRECISION = Decimal("1e-10")


def rates(model: str) -> dict[str, Decimal]:
    """A model's entry in PRICES, per million tokens."""
    entry = settings.PRICES[model]
    where = f'AGENTKIT["PRICES"]["{model}"]'
    for key in set(entry) - set(_RATES):
        raise ConfigurationError(f"{where} has the unknown key {key!r}. {suggest(key, _RATES)}")
    try:
        found = {key: Decimal(str(entry.get(key, entry["input"]))) for key in _RATES}
        if "output" in entry and all(rate.is_finite() and rate >= 0 for rate in found.values()):
            return found
    except (KeyError, InvalidOperation):
        pass
    raise ConfigurationError(f'{where} must be like {{"input": "0.10", "output": "0.40"}}, not {entry!r}.')


def may_be_known(model: str) -> bool:
    """Answered without loading the bundled prices."""
    return model in settings.PRICES or model.partition(":")[0] in _VENDORS


def cost(model: str, usage: Usage) -> Decimal | None:
    # OpenRouter's cache counts can add up to more than the input.
    read = min(usage.cached_input_tokens, usage.input_tokens)
    written = min(usage.cache_write_tokens, usage.input_tokens - read)
    if model in settings.PRICES:
        counts = (usage.input_tokens - read - written, usage.output_tokens, read, written)
        total = sum(rate * count for rate, count in zip(rates(model).values(), counts, strict=True))
        return (total / Decimal(1_000_000)).quantize(_PRECISION)

    alias, _, name = model.partition(":")
    if alias not in _VENDORS:
        return None
    import genai_prices  # a second and 100 MB, so only where it is needed

    counted = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
    try:
        return genai_prices.calc_price(counted, name, provider_id=_VENDORS[alias]).total_price.quantize(_PRECISION)
    except LookupError:
        return None


@cache
def context_window(model: str) -> int | None:
    alias, _, name = model.partition(":")
    if alias not in _VENDORS:
        return None
    import genai_prices

    try:
        return genai_prices.calc_price(genai_prices.Usage(), name, provider_id=_VENDORS[alias]).model.context_window
    except LookupError:
        return None
