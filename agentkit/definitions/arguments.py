"""A call's validated arguments as data: what an approver is shown, and what makes two calls the same call."""

import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping, Set
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

from django.db.models import Model, QuerySet

from agentkit.text import as_text, dumps, jsonable

NOT_WRITTEN: Any = object()  # the model sent nothing for this value, so it is a default
_UNKNOWN: Any = object()  # it may have, but there is no telling which part of its arguments that was


class Fields(dict[str, Any]):
    """The values of declared fields. Unlike a dictionary's keys, these may grow in a deploy."""


class Field(NamedTuple):
    attribute: str
    value: Any
    is_default: bool = False  # if that is known for certain
    is_hidden: bool = False


class _NoData(Exception):
    """A value has no form as data, so whatever holds it is shown as the model wrote it."""


def normalise(arguments: dict[str, Any], written: dict[str, Any]) -> Fields:
    """Validated arguments as dictionaries and lists. Numbers, dates and the like stay, to be compared by value."""
    return Fields({name: data_of(value, part_of(written, name)) for name, value in arguments.items()})


def data_of(value: Any, written: Any = NOT_WRITTEN, holders: tuple[int, ...] = ()) -> Any:
    if value is None or type(value) in (str, int, float, bool, Decimal):
        return value
    if id(value) in holders:  # a link back to a parent
        return _placeholder(value)
    try:
        return _convert(value, written, (*holders, id(value)))
    except _NoData:
        if written is _UNKNOWN:
            raise
        return _placeholder(value) if written is NOT_WRITTEN else written


def _convert(value: Any, written: Any, holders: tuple[int, ...]) -> Any:
    if isinstance(value, Enum):
        return data_of(value.value, written, holders)
    if isinstance(value, Model) and not value._state.adding:
        return f"<{value._meta.label} {value.pk}>"
    if getattr(value, "__pydantic_root_model__", False):
        return data_of(value.root, written, holders)
    if fields := fields_of(value):
        return Fields({name: _convert_field(name, field, written, holders) for name, field in fields.items()})
    # Validation may drop, rename or reorder items, so none is paired with one that was written.
    inner = NOT_WRITTEN if written is NOT_WRITTEN else _UNKNOWN
    if isinstance(value, Mapping):
        return {key_of(key, inner): data_of(each, inner, holders) for key, each in value.items()}
    if isinstance(value, list | tuple | deque):
        return [data_of(each, inner, holders) for each in value]
    if isinstance(value, Set):  # whose order differs from one process to the next
        return sorted((data_of(each, inner, holders) for each in value), key=lambda each: dumps(jsonable(each)))
    # Reading an iterator would use it up, a queryset would be run, and every secret is written as the same stars.
    if isinstance(value, Iterator | QuerySet) or hasattr(value, "get_secret_value"):
        raise _NoData
    try:
        jsonable(value)
    except ValueError:
        raise _NoData from None
    return value


def _convert_field(name: str, field: Field, written: Any, holders: tuple[int, ...]) -> Any:
    part = NOT_WRITTEN if field.is_default else _UNKNOWN if written is _UNKNOWN else part_of(written, name)
    if field.is_hidden and part is _UNKNOWN:
        raise _NoData
    if field.is_hidden and part is NOT_WRITTEN:
        return _placeholder(field.value)
    return data_of(field.value, part, holders)


def _placeholder(value: Any) -> str:
    return f"<{type(value).__name__}>"


def is_placeholder(data: Any) -> bool:
    return isinstance(data, str) and data.startswith("<") and data.endswith(">")


def key_of(key: Any, written: Any = NOT_WRITTEN) -> str:
    return as_text(jsonable(data_of(key, written)))


def fields_of(value: Any) -> dict[str, Field]:
    """Those of a dataclass or a pydantic model, by the names that the model knows them by."""
    declared = getattr(type(value), "__pydantic_fields__", {})
    found = {}
    if dataclasses.is_dataclass(value):
        for each in dataclasses.fields(value):
            held = getattr(value, each.name, None)
            is_default = isinstance(held, float) and held is getattr(each.default, "default", each.default)
            found[each.name] = Field(each.name, held, is_default, is_hidden=not each.repr)
    elif declared:
        for name in (*declared, *(value.model_extra or ())):
            found[name] = Field(name, getattr(value, name, None), is_default=name not in value.model_fields_set)
    for name in declared.keys() & found.keys():
        if declared[name].exclude or not declared[name].repr:
            found[name] = found[name]._replace(is_hidden=True)
    aliases = {name: each.validation_alias for name, each in declared.items() if isinstance(each.validation_alias, str)}
    return {aliases.get(name, name): field for name, field in found.items()}


def part_of(written: Any, key: str | int) -> Any:
    if isinstance(written, dict):
        return written.get(key, NOT_WRITTEN)
    if isinstance(written, list) and isinstance(key, int) and key < len(written):
        return written[key]
    return NOT_WRITTEN


def written_for(written: Any, key: str | int) -> Any:
    """As `part_of`, but all the parts of something that was built from one written value count as written."""
    return part_of(written, key) if isinstance(written, dict if isinstance(key, str) else list) else written


def refuse_non_finite(value: Any) -> None:
    """pydantic reads "NaN" as a float, and NaN is neither above nor below any limit. A default may be infinite.

    pydantic's own setting against this doesn't reach into a project's models, or past its validators.
    """
    waiting = [("", value)]
    seen = set()
    while waiting:
        path, each = waiting.pop()
        if isinstance(each, float | Decimal) and not Decimal(each).is_finite():
            raise ValueError(f"{path[1:200] or 'value'}: Input should be a finite number")
        if isinstance(each, str | int | float) or id(each) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, Mapping):
            waiting += [(f"{path}.{key}", part) for key, item in each.items() for part in (key, item)]
        elif isinstance(each, list | tuple | deque | Set):
            waiting += [(f"{path}.{index}", item) for index, item in enumerate(each)]
        else:
            waiting += [
                (f"{path}.{name}", field.value) for name, field in fields_of(each).items() if not field.is_default
            ]


def are_the_same(one: Any, other: Any, one_written: Any, other_written: Any) -> bool:
    """Whether two calls' normalised arguments ask for the same thing.

    A default that neither call spelt out is not compared, since it may be a fresh id or the time.
    """
    if one == other:
        return True
    if isinstance(one, Fields) and isinstance(other, Fields):
        return _have_the_same_written_fields(one, other, one_written, other_written)
    keys: Any
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        keys = one.keys()
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        keys = range(len(one))
    else:
        return False
    return all(
        are_the_same(one[key], other[key], written_for(one_written, key), written_for(other_written, key))
        for key in keys
    )


def _have_the_same_written_fields(one: Fields, other: Fields, one_written: Any, other_written: Any) -> bool:
    first: Any = {} if one_written is NOT_WRITTEN else one_written
    second: Any = {} if other_written is NOT_WRITTEN else other_written
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return bool(first == second)
    for name in first.keys() | second.keys():
        if name in first and name in second and first[name] == second[name]:
            continue
        if name in one or name in other:
            if not are_the_same(*(part_of(each, name) for each in (one, other, first, second))):
                return False
        elif name in first and name in second:  # validation renamed it, or dropped it
            return False
    return True
