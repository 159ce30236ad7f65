"""What must hold before a model is called: the turn's budget, and the project's spending caps."""

from decimal import Decimal
from typing import Any

from agentkit.engine import prompt
from agentkit.engine.runner.work import Work
from agentkit.engine.transitions import spending
from agentkit.exceptions import LimitExceeded
from agentkit.providers import PromptMessage


def check_budget(work: Work, model: str) -> None:
    budget = work.agent.budget
    if work.turn.steps >= budget.steps:
        raise LimitExceeded(f"The turn used up its {budget.steps} steps.", code="budget_steps")
    if budget.tokens is None and budget.cost is None:
        return
    totals = work.turn.totals()
    if (
        budget.tokens is not None
        and totals["usage"]["input_tokens"] + totals["usage"]["output_tokens"] >= budget.tokens
    ):
        raise LimitExceeded(f"The turn used up its {budget.tokens} tokens.", code="budget_tokens")
    if budget.cost is not None:
        spending.most_for(model, 1, 1)  # refuses a model with no price
        if totals["known_cost"] >= Decimal(budget.cost):
            raise LimitExceeded(f"The turn used up its ${budget.cost}.", code="budget_cost")


def reserve(
    work: Work, model: str, messages: list[PromptMessage], max_tokens: int | None
) -> tuple[dict[str, Any] | None, int | None]:
    """The call's reservation, if any cap applies, and the limit on its reply that makes that enough."""
    if not any(spending.caps_on(work.turn.conversation)):
        return None, max_tokens
    max_tokens = max_tokens or spending.DEFAULT_MAX_TOKENS
    most = spending.most_for(model, prompt.size_of(work.snapshot, messages), max_tokens)
    return spending.reserve(work.turn.conversation, most), max_tokens
