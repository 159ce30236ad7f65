"""Turning the many shapes of a provider's error into a stable code."""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any

from django.utils.translation import gettext_noop

from agentkit.exceptions import ModelError
from agentkit.providers import wordings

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
    "unsupported_file": gettext_noop("The model cannot read PDF files."),
    "malformed_reply": gettext_noop("The model's reply was malformed."),
    "content_filter": gettext_noop("The provider's content filter blocked this."),
    "bad_request": gettext_noop("The model's provider rejected the request."),
    "bad_reply": gettext_noop("The provider's reply could not be read."),
    "reply_too_large": gettext_noop("The provider's reply was too large (MAX_REPLY_BYTES)."),
    "middleware_failed": gettext_noop("Something went wrong around the request to the model."),
    "provider_error": gettext_noop("The request to the model failed."),
}

_TRANSIENT = ("rate_limited", "provider_unavailable", "provider_timeout", "malformed_reply")
# These repeat what the user or the model wrote, which may look like any error.
_ECHOES = ("failed_generation", "flagged_input", "input")
_MOST_CHARS_READ = 20_000
# An error inside a 200 has no status of its own, so its type stands for one.
_STATUS_OF_TYPE = {
    "rate_limit": 429,
    "too_many_requests": 429,
    "authentication": 401,
    "invalid_api_key": 401,
    "permission": 403,
    "image": 400,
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
    words = _own_words(body)
    code = _code(status, words)
    transient = False
    if code != "quota_exceeded":
        usual = code in _TRANSIENT or status == 429
        transient = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), usual)
    wait = _retry_after(headers, words)
    return ModelError(f"HTTP {status}: {body}", code=code, transient=transient, retry_after=wait)


def may_be_caused_by_words(error: ModelError) -> bool:
    """Whether a filter or a firewall may report in this way, in words that we don't know."""
    codes = ("content_filter", "bad_request", "bad_reply", "malformed_reply", "stream_cut")
    return error.code in codes or str(error).startswith("HTTP 403:")


def _own_words(body: str) -> str:
    try:
        words = " ".join(_keys_and_values(json.loads(body)))
    except (ValueError, RecursionError):
        words = body
    return words[:_MOST_CHARS_READ].lower()


def _keys_and_values(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield key
            if key not in _ECHOES:
                yield from _keys_and_values(value)
    elif isinstance(data, list):
        for item in data:
            yield from _keys_and_values(item)
    else:
        yield str(data)


def _code(status: int, words: str) -> str:
    if status == 402 or wordings.QUOTA.search(words):
        return "quota_exceeded"
    if status == 429:
        return "request_too_large" if _exceeds_whole_allowance(words) else "rate_limited"
    if status == 401 or "api key not valid" in words:
        return "authentication_failed"
    # Servers disagree on the status of these, so the words come first.
    return _code_of_words(status, words) or _code_of_status(status)


def _code_of_words(status: int, words: str) -> str | None:
    if wordings.MALFORMED_REPLY.search(words):
        return "malformed_reply"
    if wordings.OVERFLOW.search(words):
        if status != 413 and wordings.THROTTLED.search(words):
            return "rate_limited"
        return "bad_request" if _reply_limit_fills_window(words) else "context_overflow"
    if wordings.FLAGGED.search(words):
        return "content_filter"
    if wordings.BAD_IMAGE.search(words):
        return "bad_request"
    if wordings.TOO_LARGE.search(words):
        return "request_too_large"
    if wordings.NO_SUCH_MODEL.search(words):
        return "model_not_found"
    if "invalid_prompt" in words and not wordings.WRONG_SHAPE.search(words):
        return "content_filter"
    return None


def _exceeds_whole_allowance(words: str) -> bool:
    found = wordings.ALLOWANCE.search(words)
    return found is not None and int(found[2]) > int(found[1])


def _reply_limit_fills_window(words: str) -> bool:
    """Then `max_tokens` is at fault, and no summary would help."""
    window = wordings.WINDOW.search(words)
    limit = wordings.REPLY_LIMIT.search(words)
    return window is not None and limit is not None and int(limit[1] or limit[2]) >= int(window[1])


def _code_of_status(status: int) -> str:
    if status == 403:
        return "authentication_failed"
    if status == 404:
        return "model_not_found"
    if status == 413:
        return "request_too_large"
    if status in (408, 504):
        return "provider_timeout"
    if status == 409 or status >= 500:
        return "provider_unavailable"
    return "bad_request" if status >= 400 else "bad_reply"


def _retry_after(headers: Mapping[str, str], words: str) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(seconds, 0)
    with suppress(KeyError, ValueError, OverflowError):
        date = parsedate_to_datetime(headers["retry-after"])
        return max(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time(), 0)
    in_body = re.search(r"retrydelay\W{1,8}(\d{1,9}(\.\d+)?)s", words)  # Gemini's
    return float(in_body[1]) if in_body else None
