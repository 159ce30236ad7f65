"""Type hints that people write and pydantic doesn't take as they are. Imported only with pydantic."""

import sys
import typing
from collections.abc import Iterable
from contextlib import suppress
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import typing_extensions
from pydantic import Field

from agentkit.definitions.lazy_text import is_text


def for_pydantic(hint: Any, copies: dict[type, type]) -> Any:
    """The same type, with text in `Annotated` as a description. `copies` holds the TypedDicts that were made again."""
    if typing_extensions.is_typeddict(hint) and sys.version_info < (3, 12):
        return copies.get(hint) or _copy_of_typed_dict(hint, copies)
    origin = get_origin(hint)
    parts = get_args(hint)
    if origin is Annotated:
        text = description_in(parts[1:])
        described = () if text is None else (Field(description=text),)  # first, so that a Field's own wins
        return Annotated[(for_pydantic(parts[0], copies), *described, *parts[1:])]
    if origin is None or origin is Literal:
        return hint
    new_origin, *new_parts = (for_pydantic(each, copies) for each in (origin, *parts))
    if new_origin is origin and all(new is old for new, old in zip(new_parts, parts, strict=True)):
        return hint
    generic: Any = Union if origin is UnionType else new_origin
    return generic[tuple(new_parts) if len(new_parts) > 1 else new_parts[0]]


def description_in(notes: Iterable[Any]) -> Any:
    texts = (each.documentation if isinstance(each, typing_extensions.Doc) else each for each in notes)
    return next(filter(is_text, texts), None)


def descriptions_of_fields(cls: Any) -> dict[str, Any]:
    """Those given as text in `Annotated`, by the names that the model knows the fields by."""
    notes: dict[str, Any] = {}
    if declared := getattr(cls, "__pydantic_fields__", None):
        for name, field in declared.items():
            notes[field.validation_alias if isinstance(field.validation_alias, str) else name] = field.metadata
    else:
        with suppress(NameError):  # pydantic finds some names that `get_type_hints` doesn't
            notes = {name: _notes_on(hint) for name, hint in get_type_hints(cls, include_extras=True).items()}
    return {name: text for name, each in notes.items() if (text := description_in(each)) is not None}


def _notes_on(hint: Any) -> tuple[Any, ...]:
    if get_origin(hint) in (typing.Required, typing.NotRequired):
        return _notes_on(get_args(hint)[0])
    return get_args(hint)[1:] if get_origin(hint) is Annotated else ()


def _copy_of_typed_dict(original: Any, copies: dict[type, type]) -> type:
    """Before Python 3.12 pydantic takes only typing_extensions' TypedDict. Either gives a plain dictionary."""
    try:
        fields = get_type_hints(original, localns={original.__name__: original}, include_extras=True)
    except NameError:
        return original  # type: ignore[no-any-return]
    make: Any = typing_extensions.TypedDict
    copy: type = make(original.__name__, {})
    copies[original] = copy  # before its fields, which may refer to it
    for name, value in vars(original).items():
        if name not in ("__dict__", "__weakref__"):
            setattr(copy, name, value)
    copy.__annotations__ = {name: for_pydantic(hint, copies) for name, hint in fields.items()}
    return copy
