"""A type as JSON data, by which another process can build it again. It names classes, and holds no code."""

import pkgutil
from contextlib import suppress
from functools import reduce
from operator import or_
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

_NO_NAME = ""  # which can't be parsed, and so spoils any name that it is part of


def name_of(hint: Any) -> Any:
    """None for a type that no import leads to, such as a class that was defined inside a function."""
    name = _render(hint)
    return None if type_named(name) is None else name


def type_named(name: Any) -> Any:
    """None if a class in it has been moved or removed."""
    with suppress(ImportError, AttributeError, TypeError, ValueError):
        return _parse(name)
    return None


def _render(hint: Any) -> Any:
    origin = get_origin(hint)
    if origin is Literal:
        return (
            {"literal": list(get_args(hint))}
            if all(type(each) in (str, int, bool) for each in get_args(hint))
            else _NO_NAME
        )
    if origin in (Union, UnionType):
        return {"union": list(map(_render, get_args(hint)))}
    if origin:
        return {"generic": _render(origin), "of": list(map(_render, get_args(hint)))}
    if hint is NoneType:
        return "types:NoneType"
    path = f"{hint.__module__}:{hint.__qualname__}" if isinstance(hint, type) else _NO_NAME
    return path if type_named(path) is hint else _NO_NAME


def _parse(name: Any) -> Any:
    if isinstance(name, str):
        return pkgutil.resolve_name(name)
    if "literal" in name:
        return Literal[tuple(name["literal"])]
    if "union" in name:
        return reduce(or_, map(_parse, name["union"]))
    return _parse(name["generic"])[tuple(map(_parse, name["of"]))]
