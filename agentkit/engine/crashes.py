"""Errors that are the worker's own trouble, and so must pass through whatever catches the project's errors."""

from celery.exceptions import SoftTimeLimitExceeded

from agentkit.sql.retries import is_transient

# Raised into whatever is running, so it says nothing about the outcome of that: it is handled as a crash.
CRASHES = (SoftTimeLimitExceeded,)


class ClaimLost(Exception):
    """The turn was swept, cancelled or deleted. Whoever did that has also put its rows in order."""


def is_crash(error: BaseException) -> bool:
    """Whether an error that came through the project's code is no fault of that code."""
    return isinstance(error, (ClaimLost, *CRASHES)) or is_transient(error)
