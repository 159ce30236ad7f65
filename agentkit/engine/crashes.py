"""Unexpected errors. Those that are the worker's own trouble must pass through whatever catches the project's."""

from celery.exceptions import SoftTimeLimitExceeded
from django.utils.translation import gettext

from agentkit.exceptions import ConfigurationError
from agentkit.sql.retries import is_transient

# Raised into whatever is running, so it says nothing about the outcome of that: it is handled as a crash.
CRASHES = (SoftTimeLimitExceeded,)


class ClaimLost(Exception):
    """The turn was swept, cancelled or deleted. Whoever did that has also put its rows in order."""


def is_crash(error: BaseException) -> bool:
    """Whether an error that came through the project's code is no fault of that code."""
    return isinstance(error, (ClaimLost, *CRASHES)) or is_transient(error)


def problem_of(error: Exception) -> tuple[str, str]:
    """The code and the message of a turn that fails for an error which is no crash."""
    if isinstance(error, ConfigurationError):
        return ConfigurationError.code, str(error)
    return "internal_error", gettext("Something went wrong while running the turn.")
