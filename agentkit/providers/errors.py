"""Turning the many shapes of a provider's error into a stable code."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any

from django.utils.translation import gettext_noop

from agentkit.exceptions import ModelError

# What an owner is told. A provider's own words may name accounts and keys, so they go to staff alone.
MESSAGES = {
    "rate_limited": gettext_noop("The model's provider is limiting requests."),
    "provider_unavailable": gettext_noop("The model's provider is unavailable."),
    "provider_timeout": gettext_noop("The model did not answer in time."),
    "connection_failed": gettext_noop("The model's provider could not be reached."),
    "stream_cut": gettext_noop("The model's reply broke off."),
    "quota_exceeded": gettext_noop("The account with the model's provider is out of credit."),
    "authentication_failed": gettext_noop("The model's provider did not accept the API key."),
    "model_not_found": gettext_noop("The provider does not have this model."),
    "context_overflow": gettext_noop("The conversation is too long for the model."),
    "request_too_large": gettext_noop("The request was too large for the model's provider."),
    "malformed_reply": gettext_noop("The model's reply was malformed."),
    "content_filter": gettext_noop("The provider's content filter blocked this."),
    "bad_request": gettext_noop("The model's provider rejected the request."),
    "bad_reply": gettext_noop("The provider's reply could not be read."),
    "reply_too_large": gettext_noop("The provider's reply was too large (MAX_REPLY_BYTES)."),
    "provider_error": gettext_noop("The request to the model failed."),
}

_QUOTA = re.compile(
    "insufficient_quota|credit_balance_exhausted|credit balance is too low|spend_limit_(exceeded|reached)|billing_error"
)
_OVERFLOW = re.compile(
    "context_length_exceeded|exceeds the context window|prompt is too long|maximum context length"
    "|input token count|reduce the length|exceed_context_size_error"
)
# An error inside a 200 has no status of its own, so its type stands for one.
_STATUS_OF_TYPE = {
    "rate_limit": 429,
    "too_many_requests": 429,
    "authentication": 401,
    "invalid_api_key": 401,
    "permission": 403,
    "not_found": 404,
    "invalid": 400,
    "request_too_large": 413,
}


def raise_if_error(data: Any, event_name: str = "") -> None:
    """Raise the error that a body or an event with status 200 carries, if any."""
    if isinstance(data, list) and data:
        data = data[0]
    if not isinstance(data, dict):
        return
    if data.get("error") or "error" in (event_name, data.get("type"), data.get("object")):
        error = data["error"] if isinstance(data.get("error"), dict) else data
        raise parse_error(_implied_status(error), json.dumps(data.get("error") or data), {})


def _implied_status(error: Mapping[str, Any]) -> int:
    for key in ("status_code", "code", "status"):
        if re.fullmatch(r"[45]\d\d", str(error.get(key))):
            return int(error[key])
    kind = f"{error.get('type')} {error.get('code')}"
    return next((status for word, status in _STATUS_OF_TYPE.items() if word in kind), 500)


def parse_error(status: int, body: str, headers: Mapping[str, str]) -> ModelError:
    code = _code(status, body.lower())
    transient = code in ("rate_limited", "provider_unavailable", "provider_timeout")
    if code != "quota_exceeded":
        transient = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), transient)
    return ModelError(f"HTTP {status}: {body}", code=code, transient=transient, retry_after=_retry_after(headers))


def _code(status: int, words: str) -> str:
    if status == 402 or _QUOTA.search(words):
        return "quota_exceeded"
    if status == 429:
        return "rate_limited"
    if status in (401, 403) or "api key not valid" in words:
        return "authentication_failed"
    if _OVERFLOW.search(words):
        return "context_overflow"
    if "content_filter" in words or "content_policy_violation" in words:
        return "content_filter"
    if status == 404 or "model_not_found" in words or "model not found" in words:
        return "model_not_found"
    if status in (408, 504):
        return "provider_timeout"
    if status == 409 or status >= 500:
        return "provider_unavailable"
    return "bad_request" if status >= 400 else "bad_reply"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(seconds, 0)
    with suppress(KeyError, ValueError, OverflowError):
        date = parsedate_to_datetime(headers["retry-after"])
        return max(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time(), 0)
    return None
