"""A request and a reply, in no provider's format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal

from agentkit.blocks import Block, ToolSpec

Finish = Literal["stop", "tool_calls", "length", "refusal", "content_filter"]


@dataclass(frozen=True, kw_only=True)
class Provider:
    alias: str
    protocol: str
    base_url: str = field(repr=False)  # it may hold a password
    api_key: str = field(repr=False)
    stream: bool
    timeout: float
    headers: Mapping[str, str] = field(repr=False)
    quirks: frozenset[str]


@dataclass(frozen=True)
class PromptMessage:
    """A `tool` message holds every result for the calls of the `assistant` message before it, in their order."""

    role: Literal["user", "assistant", "tool"]
    blocks: Sequence[Block]
    is_raw: bool = False  # a reply that could not be read as an action, to be shown as it was written
    is_from_tools: bool = False  # the images of the results before it, which providers take only from the user
    # What a protocol made of it for an earlier request, in which the same messages came before it.
    memo: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class Request:
    model: str
    instructions: str
    tools: Sequence[ToolSpec]
    messages: Sequence[PromptMessage]
    max_tokens: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    purpose: Literal["reply", "summary", "reasoning"] = "reply"  # for middleware. It is not sent


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Input includes cache reads and writes, and output includes reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0


@dataclass(kw_only=True)
class Billing:
    """What a call's price depends on, besides its usage."""

    tier: dict[str, str] = field(default_factory=dict)  # such as {"service_tier": "priority"}
    hour_cache_write_tokens: int = 0  # those of the cache writes that are kept for an hour
    reported_cost: Decimal | None = None

    def note_tier(self, source: Mapping[str, Any]) -> None:
        """From a request's settings, and then from its reply, since a provider may serve another tier."""
        for key in ("service_tier", "speed"):
            if isinstance(value := source.get(key), str) and value not in ("", "auto"):
                self.tier[key] = value

    def note_cost(self, usage: Mapping[str, Any]) -> None:
        """From OpenRouter's usage. With the project's own key for a vendor, `cost` is only OpenRouter's fee."""
        amounts = [usage.get("cost")]
        if usage.get("is_byok"):
            amounts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
        if all(isinstance(amount, int | float) and 0 <= amount < 10_000 for amount in amounts):
            self.reported_cost = sum((Decimal(str(float(amount or 0))) for amount in amounts), Decimal(0))


@dataclass(kw_only=True)
class Reply:
    blocks: list[Block] = field(default_factory=list)
    finish: Finish | None = None
    usage: Usage | None = None
    id: str = ""
    billing: Billing = field(default_factory=Billing)


def token_count(usage: Any, *path: str) -> int:
    """A count from a provider's usage object, where any level may be missing or null."""
    for key in path:
        usage = usage.get(key) if isinstance(usage, dict) else None
    return int(usage) if isinstance(usage, int | float) and 0 <= usage < 2**28 else 0
