"""OpenTelemetry metrics, named after the GenAI conventions. Without a meter provider they cost nothing."""

import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

from django.utils.module_loading import import_string

from agentkit.conf import settings

# The buckets that the conventions advise.
_SECONDS = [0.01 * 2**power for power in range(14)]
_TOKENS = [4**power for power in range(14)]

_offered: dict[Any, object] = {}


def _provider() -> Any:
    # Whoever set a provider has imported this.
    get = getattr(sys.modules.get("opentelemetry.metrics"), "get_meter_provider", None)
    provider = get and get()
    # The API's own providers only stand in for a real one.
    return None if type(provider).__module__.startswith("opentelemetry.metrics") else provider


def offer_health() -> None:
    """Register the gauges, once. Not at start-up, or `migrate` and every other command would collect them too."""
    if (provider := _provider()) is None or not settings.HEALTH_METRICS:
        return
    # With no lock, since a collection comes here while it holds the lock that registering needs.
    mine = object()
    if _offered.setdefault(provider, mine) is mine:
        import_string("agentkit.engine.health_gauges.register")(provider.get_meter("agentkit"))


@cache
def _histograms(provider: Any) -> dict[str, Any]:
    def histogram(name: str, unit: str, description: str, buckets: list[Any]) -> Any:
        return provider.get_meter("agentkit").create_histogram(
            f"gen_ai.client.inference.{name}", unit, description, explicit_bucket_boundaries_advisory=buckets
        )

    return {
        "seconds": histogram("duration", "s", "How long a model call took.", _SECONDS),
        "input": histogram("operation.input_tokens", "{token}", "The tokens of a model call's prompt.", _TOKENS),
        "output": histogram("operation.output_tokens", "{token}", "The tokens of a model call's reply.", _TOKENS),
    }


def record_model_call(seconds: float, described: Mapping[str, Any], error_type: str | None) -> None:
    """`described` has the attributes of its span, without their prefix."""
    if (provider := _provider()) is None:
        return
    histograms = _histograms(provider)
    labels = {f"gen_ai.{key}": described.get(key, "") for key in ("operation.name", "provider.name", "request.model")}
    if error_type:
        labels["error.type"] = error_type
    histograms["seconds"].record(seconds, labels)
    for kind in ("input", "output"):
        # The conventions ask for 0 where the provider gave no count.
        histograms[kind].record(described.get(f"usage.{kind}_tokens") or 0, labels)
