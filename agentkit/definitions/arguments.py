"""A call's validated arguments as data: what an approver is shown, and what makes two calls the same call."""

import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping, Set
from decimal import Decimal, InvalidOperation
from enum import Enum
from typing import Any

from django.db.models import Model, QuerySet

from agentkit.text import dumps, jsonable

_NOT_WRITTEN: Any = object()


def normalise(value: Any, written: Any = _NOT_WRITTEN) -> Any:
    """Validated values as dictionaries and lists. Numbers, dates and the like stay as they are, to compare by value.

    `written` is what the model sent for the value. It stands in for whatever has no form as data.
    """
    if value is None or type(value) in (str, int, float, bool, Decimal):
        return value
    if isinstance(value, Enum):
        return normalise(value.value, written)
    if isinstance(value, Model):
        return f"{value._meta.label} {value.pk}"
    if getattr(value, "__pydantic_root_model__", False):
        return normalise(value.root, written)
    if (fields := _fields_of(value)) is not None:
        return {name: normalise(each, _part(written, name)) for name, each in fields.items()}
    if isinstance(value, list | tuple | deque):
        return [normalise(each, _part(written, index)) for index, each in enumerate(value)]
    if isinstance(value, Set):  # whose order differs from one process to the next
        return sorted(map(normalise, value), key=lambda each: dumps(jsonable(each)))
    if _is_plain_value(value):
        return value
    return f"<{type(value).__name__}>" if written is _NOT_WRITTEN else written


def _fields_of(value: Any) -> dict[str, Any] | None:
    """By the names that the model knows them by."""
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else next(iter(jsonable({key: None}))): each for key, each in value.items()}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if declared := getattr(type(value), "__pydantic_fields__", None):
        aliases = {name: field.validation_alias for name, field in declared.items()}
        return {alias if isinstance(alias := aliases.get(name), str) else name: each for name, each in value}
    return None


def _part(written: Any, key: str | int) -> Any:
    if isinstance(written, dict):
        return written.get(key, _NOT_WRITTEN)
    if isinstance(written, list) and isinstance(key, int) and key < len(written):
        return written[key]
    return _NOT_WRITTEN


def _is_plain_value(value: Any) -> bool:
    # Reading an iterator would use it up, a queryset would be run, and every secret is written as the same stars.
    if isinstance(value, Iterator | QuerySet) or hasattr(value, "get_secret_value"):
        return False
    try:
        jsonable(value)
    except ValueError:
        return False
    return True


def are_the_same(one: Any, other: Any, one_written: Any, other_written: Any) -> bool:
    """Whether two calls' normalised arguments ask for the same thing.

    A default that neither call spelt out is not compared, since it may be a fresh id or the time.
    """
    if one == other or (one_written is not _NOT_WRITTEN and one_written == other_written):
        return True
    keys: Any
    if all(isinstance(each, dict) for each in (one, other, one_written, other_written)):
        keys = one_written.keys() | other_written.keys()
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        keys = range(len(one))
    else:
        return False
    for key in keys:
        parts = [_part(each, key) for each in (one, other, one_written, other_written)]
        if parts[0] is _NOT_WRITTEN and parts[1] is _NOT_WRITTEN:  # validation renamed it, or dropped it
            parts[:2] = parts[2:]
        if not are_the_same(*parts):
            return False
    return True


def matches(stored: Any, value: Any) -> bool:
    """Whether a normalised value is the one that was stored as JSON. It may have gained fields since."""
    if isinstance(stored, dict) and isinstance(value, dict):
        return all(key in value and matches(each, value[key]) for key, each in stored.items())
    if isinstance(stored, list) and isinstance(value, list):
        return len(stored) == len(value) and all(map(matches, stored, value))
    as_stored = jsonable(value)
    if type(as_stored) is type(stored) and as_stored == stored:
        return True
    # 10, 10.0 and "10.00" are one amount, even if the parameter's type has changed.
    try:
        return type(value) in (int, float, Decimal) and Decimal(str(stored)) == Decimal(str(value))
    except InvalidOperation:
        return False
