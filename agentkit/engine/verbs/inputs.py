"""Checking what callers pass, so that nothing reaches a table that it can't hold."""

import hashlib
from collections.abc import Mapping
from typing import Any

from django.contrib.auth import get_user_model
from django.utils.translation import gettext

from agentkit import identity
from agentkit.conf import settings
from agentkit.exceptions import InvalidInput, shorten
from agentkit.text import MAX_DEPTH, clean, dumps, jsonable


def text(value: object, field: str, limit: int, *, setting: str = "") -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"The {field} must be text, not {type(value).__name__}.", field=field)
    if len(value) > limit:
        named = f" ({setting})" if setting else ""
        message = gettext("The {field} has {count} characters. The limit is {limit}{named}.")
        raise InvalidInput(message.format(field=field, count=len(value), limit=limit, named=named), field=field)
    return clean(value)


def message_text(value: object, field: str, *, may_be_blank: bool = False) -> str:
    checked = text(value, field, settings.MAX_INPUT_CHARS, setting="MAX_INPUT_CHARS")
    if not (checked.strip() or may_be_blank):
        raise InvalidInput(gettext("The {field} is empty.").format(field=field), field=field)
    return checked


def model(value: object) -> str:
    checked = text(value, "model", 200)
    if checked and not all(checked.partition(":")):
        message = gettext('The model must be in the form "provider:name", not {model!r}.')
        raise InvalidInput(message.format(model=checked), field="model")
    return checked


def user(value: Any, field: str) -> Any:
    if value is None or identity.is_user(value):
        return value
    message = gettext("`{field}` must be a saved user or None, which this {kind} is not. Pass a row of {model}.")
    names = {"kind": value.__class__.__name__, "model": get_user_model()._meta.label}
    raise InvalidInput(message.format(field=field, **names), field=field)


def flag(value: object, field: str) -> bool:
    if not isinstance(value, bool):
        raise InvalidInput(f"`{field}` must be True or False, not {shorten(repr(value))}.", field=field)
    return value


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def metadata(value: object, field: str = "metadata") -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise InvalidInput(gettext("The {field} must be an object.").format(field=field), field=field)
    if _has_more_items(value, settings.MAX_METADATA_CHARS):  # found before it is copied and written out
        message = gettext("The {field} has more than {limit} characters (MAX_METADATA_CHARS).")
        raise InvalidInput(message.format(field=field, limit=settings.MAX_METADATA_CHARS), field=field)
    try:
        data = dict(jsonable(value or {}, depth=MAX_DEPTH))
    except ValueError as error:
        message = gettext("The {field} must be JSON, at most {limit} levels deep, but {error}.")
        raise InvalidInput(message.format(field=field, limit=MAX_DEPTH, error=error), field=field) from error
    text(dumps(data), field, settings.MAX_METADATA_CHARS, setting="MAX_METADATA_CHARS")
    return data


def _has_more_items(value: object, limit: int) -> bool:
    """Counts values and the characters of strings, each of which takes at least one character of JSON."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        below: list[object] = []
        for each in level:
            if isinstance(each, str | Mapping | list | tuple):
                limit -= len(each)
            if limit < 0:
                return True
            if isinstance(each, Mapping):
                below += [*each.keys(), *each.values()]
            elif isinstance(each, list | tuple):
                below += each
        level = below
    return False
