"""What must hold before a model is called: the turn's budget, and the project's spending caps."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

from django.utils.translation import gettext

from agentkit.blocks import size_of
from agentkit.conf import TenantSettings
from agentkit.definitions.budget import Budget
from agentkit.engine.transitions import children, spending
from agentkit.exceptions import LimitExceeded
from agentkit.models import Conversation, ModelCall, Turn
from agentkit.models.model_call import Totals
from agentkit.providers import PromptMessage, Request, reply_limits
from agentkit.text import dumps


def check_budget(turn: Turn, budget: Budget, model: str, tenant: TenantSettings) -> None:
    if turn.steps >= budget.steps:
        message = gettext("The turn used up its {steps} steps.")
        raise LimitExceeded(message.format(steps=budget.steps), code="budget_steps")
    for limit in children.shared_limits(turn, budget):
        levels = list(_totals_by_level(limit["turn"]))
        tokens = sum(level["usage"]["input_tokens"] + level["usage"]["output_tokens"] for level in levels)
        if limit["tokens"] is not None and tokens >= limit["tokens"]:
            message = gettext("The turn used up its {tokens} tokens.")
            raise LimitExceeded(message.format(tokens=limit["tokens"]), code="budget_tokens")
        if limit["cost"] is not None:
            spending.most_for(model, tenant, 1, 1)  # refuses a model with no price
            if sum(level["known_cost"] for level in levels) >= Decimal(limit["cost"]):
                message = gettext("The turn used up its ${cost}.")
                raise LimitExceeded(message.format(cost=limit["cost"]), code="budget_cost")


def _totals_by_level(turn_id: str) -> Iterator[Totals]:
    """A turn's, then its children's, and so on. `Turn.totals` would have each of many children fetch all their ids."""
    path = "pk"
    while True:
        yield ModelCall.objects.filter(**{f"turn__{path}": turn_id}).totals()
        if not Turn.objects.filter(has_children=True, **{path: turn_id}).exists():
            return
        path = f"parent_turn__{path}"


def reserve(
    conversation: Conversation, tenant: TenantSettings, model: str, request: Request, known: spending.CounterIds
) -> tuple[dict[str, Any] | None, Request]:
    """The model call's reservation, if any cap applies, and the request with a limit that makes that enough."""
    if not spending.is_capped(conversation, tenant, model):
        return None, request
    # No token is shorter than a byte.
    size = len(dumps([request.instructions, request.tools]).encode()) + sum(map(_size_of, request.messages))

    def with_limit(max_tokens: int) -> tuple[dict[str, Any], Request]:
        most = spending.most_for(model, tenant, size, max_tokens, request.settings)
        return spending.reserve(conversation, tenant, most, known), replace(request, max_tokens=max_tokens)

    least = reply_limits.least(request)
    preferred = reply_limits.preferred(request)
    if preferred > least:
        with suppress(LimitExceeded):  # less room to think is better than no call
            return with_limit(preferred)
    return with_limit(least)


def _size_of(message: PromptMessage) -> int:
    """Measured once, however many of the turn's requests it is in."""
    if "agentkit.size" not in message.memo:
        message.memo["agentkit.size"] = size_of(message.blocks)
    return int(message.memo["agentkit.size"])
