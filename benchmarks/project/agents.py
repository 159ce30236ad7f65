import secrets
from typing import Any

from django.conf import settings

from agentkit import Agent, Approval, Budget, Wait, register, tool


@tool
def double(number: int) -> str:
    """Double a number."""
    return str(2 * number)


@tool
def double_at_length(number: int) -> str:
    """Double a number."""
    # Random, so that compression can't hide a second copy.
    size = settings.BENCH_LARGE_RESULT
    return f"{2 * number} {secrets.token_urlsafe(size)}"[:size]


@tool(approval=Approval())
def double_if_allowed(number: int) -> str:
    """Double a number."""
    return str(2 * number)


@tool
def double_next_year(number: int) -> Wait:
    """Double a number."""
    return Wait(365 * 86400, on_timeout=str(2 * number))


@tool
def double_in_a_second(number: int) -> Wait:
    """Double a number."""
    return Wait(1, on_timeout=str(2 * number))


TOOLS: dict[str, Any] = {
    "plain": double,
    "large": double_at_length,
    "careful": double_if_allowed,
    "patient": double_next_year,
    "punctual": double_in_a_second,
}
for name, its_tool in TOOLS.items():
    register(
        Agent(
            name=name,
            instructions="Follow the script.",
            tools=[its_tool],
            budget=Budget(steps=1000, tool_calls=1000),
            access="authenticated",
        )
    )
