import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.conf import settings
from django.db import connection

from agentkit import Agent, Approval, Budget, ToolContext, Wait, register, tool

current_tenant: ContextVar[str] = ContextVar("current_tenant")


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


@tool(effect="atomic")
def double_for_tenant(ctx: ToolContext, number: int) -> str:
    """Double a number."""
    assert current_tenant.get() == ctx.tenant
    return str(2 * number)


@contextmanager
def in_tenant(turn: Any) -> Iterator[None]:
    """A TURN_CONTEXT for a project that keeps the tenant in a column, and filters by this variable."""
    token = current_tenant.set(turn.conversation.tenant)
    try:
        yield
    finally:
        current_tenant.reset(token)


@contextmanager
def in_schema(turn: Any) -> Iterator[None]:
    """One for a project with a schema for each tenant."""
    with connection.cursor() as cursor:
        cursor.execute(f"SET search_path TO {connection.ops.quote_name(turn.conversation.tenant)}, public")
    try:
        with in_tenant(turn):
            yield
    finally:
        with connection.cursor() as cursor:
            cursor.execute("RESET search_path")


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
    "real": double_for_tenant,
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
