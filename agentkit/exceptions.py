"""
AgentkitError
├── ConfigurationError     a setting or a definition is wrong
├── InvalidInput           an argument is wrong (400)
│   └── UnknownAgent
├── NotAllowed             this user may not do that (403)
├── Conflict               the turn's or execution's status forbids it (409)
├── IdempotencyMismatch    the key was used for another request (422)
├── LimitExceeded          a queue is full or a cap is spent (429)
├── InTransaction          `run`, `wait_for` or `evaluation.replay` was called inside a transaction
├── TurnFailed             from `turn.raise_for_status()`
├── ToolError              raised by a tool, to tell the model what went wrong
│   └── OutcomeUnknown     ...and that it can't tell whether its effect happened
└── ModelError             raised by a protocol, when a request to a model fails
"""

from collections.abc import Iterable
from difflib import get_close_matches

from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.utils import translation


class AgentkitError(Exception):
    code = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        if code:
            self.code = code


class ConfigurationError(AgentkitError, ImproperlyConfigured):
    code = "misconfigured"


class InvalidInput(AgentkitError, ValueError):
    code = "invalid"

    def __init__(self, message: str, *, field: str = "non_field_errors") -> None:
        super().__init__(message)
        self.field = field


class UnknownAgent(InvalidInput):
    code = "unknown_agent"


class NotAllowed(AgentkitError):
    code = "not_allowed"


class Conflict(AgentkitError):
    code = "conflict"


class IdempotencyMismatch(AgentkitError):
    code = "idempotency_mismatch"


class LimitExceeded(AgentkitError):
    code = "limit_exceeded"


class InTransaction(AgentkitError, RuntimeError):
    code = "in_transaction"


class TurnFailed(AgentkitError):
    """`code` is the turn's own error code."""


class ToolError(AgentkitError):
    code = "tool_error"


class OutcomeUnknown(ToolError):
    code = "outcome_unknown"


class ModelError(AgentkitError):
    """The message holds the provider's own words, so it is for staff only."""

    code = "provider_error"

    def __init__(
        self, message: str, *, code: str | None = None, transient: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message, code=code)
        self.transient = transient
        self.retry_after = retry_after


# The codes of a `ModelError` that mean that its provider is down or busy.
OUTAGE_CODES = ("rate_limited", "provider_unavailable", "provider_timeout", "connection_failed", "stream_cut")


def shorten(value: object, limit: int = 100) -> str:
    """A value as text for an error. The middle is what goes, since a message ends with its remedy."""
    text = str(value)
    if len(text) <= limit:
        return text
    kept = (limit - 1) // 2
    return f"{text[:kept]}…{text[-kept:]}"


def suggest(wrong: object, choices: Iterable[str]) -> str:
    """The sentence that follows an unknown name in an error."""
    # Agents may be defined before translations can be loaded.
    choices = sorted(choices)
    gettext = translation.gettext if apps.apps_ready else str
    # Shortened, since difflib indexes every character of it.
    if close := get_close_matches(shorten(wrong, 200), choices, n=1):
        return gettext("Did you mean {name!r}?").format(name=close[0])
    return (
        gettext("The choices are: {names}.").format(names=", ".join(choices)) if choices else gettext("There are none.")
    )
