"""What a call costs, in US dollars: from AGENTKIT["PRICES"], else from genai-prices' bundled data."""

import os
import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import TYPE_CHECKING

from agentkit.conf import PLATFORM, TenantSettings, settings
from agentkit.exceptions import ConfigurationError, suggest
from agentkit.providers.types import Billing, Reply, Usage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

_RATES = ("input", "output", "cached_input", "cache_write")
# Only these: a model served under a project's own alias has its own price, whatever its name.
_VENDORS = {"gemini": "google", "azure-responses": "azure"} | {
    alias: alias for alias in ("openai", "anthropic", "azure", "openrouter", "groq", "mistral", "deepseek")
}
_PRECISION = Decimal("1e-10")
# These choose among OpenRouter's hosts for a model, and Gemini takes "models/" before any name.
_NOT_OF_THE_NAME = re.compile(r"^models/|(:(nitro|floor|exacto|online))+$")

OLLAMA_WINDOW = 4096
GEMINI_PRO_WINDOW = 1_048_576


def rates(model: str, tenant: TenantSettings = PLATFORM) -> dict[str, Decimal]:
    """A model's entry in PRICES, per million tokens."""
    entry = tenant.prices[model]
    where = tenant.where("PRICES", model)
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


def cost_of(model: str, reply: Reply, tenant: TenantSettings = PLATFORM) -> Decimal | None:
    return cost(model, reply.usage, reply.billing, tenant) if reply.usage else None


def cost(model: str, usage: Usage, billing: Billing | None = None, tenant: TenantSettings = PLATFORM) -> Decimal | None:
    billing = billing or Billing()
    # OpenRouter's cache counts can add up to more than the input.
    read = min(usage.cached_input_tokens, usage.input_tokens)
    written = min(usage.cache_write_tokens, usage.input_tokens - read)
    if model in tenant.prices:
        counts = (usage.input_tokens - read - written, usage.output_tokens, read, written)
        total = sum(rate * count for rate, count in zip(rates(model, tenant).values(), counts, strict=True))
        return (total / Decimal(1_000_000)).quantize(_PRECISION)
    if billing.reported_cost is not None:
        return billing.reported_cost.quantize(_PRECISION)
    found = _look_up(
        model,
        billing.tier,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=min(billing.hour_cache_write_tokens, written),
    )
    return found.total_price.quantize(_PRECISION) if found else None


def context_window(model: str) -> int | None:
    alias, _, name = model.partition(":")
    if alias == "ollama" and not name.endswith("cloud"):
        # Past its window Ollama drops messages and reports nothing, so it is safest to assume its smallest.
        configured = os.environ.get("OLLAMA_CONTEXT_LENGTH", "").strip()
        return (int(configured) if configured.isdecimal() else 0) or OLLAMA_WINDOW
    return _bundled_window(model)


@cache
def _bundled_window(model: str) -> int | None:
    if re.fullmatch(r"gemini:(models/)?gemini-(pro-latest|([2-9][\d.]*)-pro(?!.*(image|tts)).*)", model):
        return GEMINI_PRO_WINDOW  # the data has none
    found = _look_up(model, {})
    return found.model.context_window if found else None


def _look_up(model: str, tier: dict[str, str], **counts: int) -> "PriceCalculation | None":
    alias, _, name = model.partition(":")
    if alias not in _VENDORS:
        return None
    import genai_prices  # a second and 100 MB, so only where it is needed

    usage = genai_prices.Usage(**counts)
    for spelling in dict.fromkeys([name, _NOT_OF_THE_NAME.sub("", name)]):
        with suppress(LookupError):
            return genai_prices.calc_price(usage, spelling, provider_id=_VENDORS[alias], price_context=tier)
    return None
