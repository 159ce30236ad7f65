"""Text and JSON in the form that every database and provider accepts."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, MappingView
from typing import Any, NoReturn
from urllib.parse import unquote

from django.db.models import QuerySet
from django.utils.functional import Promise

# MariaDB's JSON columns refuse more than 31 levels.
MAX_DEPTH = 30

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_VISIBLE = re.compile(r"[^\s\u200b-\u200d\u2060\ufeff]")
_FENCE = re.compile(r"\A```\w*\s|```\Z")
_WITHIN_A_CHARACTER = re.compile(rb"[\x80-\xbf]*")


def clean(text: str) -> str:
    """Replace NUL and lone surrogates with U+FFFD. A surrogate pair that a stream split is joined again."""
    if not _UNSTORABLE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\x00", "\ufffd")


def utf8_slice(data: bytes, start: int, stop: int) -> bytes:
    """Both ends move on to the start of a character, so that slices which meet lose none."""
    start, stop = (_WITHIN_A_CHARACTER.match(data, each).end() for each in (start, stop))  # type: ignore[union-attr]
    return data[start:stop]


def jsonable(value: object, *, depth: int = 100) -> Any:
    """`value` as clean JSON data. Raises ValueError if it has no such form, or nests deeper than `depth`."""
    if value is None or type(value) in (bool, int):
        return value
    if type(value) is str:
        return clean(value)
    if type(value) is float:
        return value if math.isfinite(value) else None
    if depth <= 0 and isinstance(value, Mapping | list | tuple):
        raise ValueError("it is nested too deeply")
    if isinstance(value, Mapping):
        return {as_text(jsonable(key)): jsonable(item, depth=depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item, depth=depth - 1) for item in value]
    from pydantic_core import to_jsonable_python  # slow to import

    return jsonable(to_jsonable_python(value, fallback=_unwrap), depth=depth)


def _unwrap(value: object) -> object:
    if isinstance(value, Promise):
        return str(value)
    if isinstance(value, QuerySet | MappingView | range):
        return list(value)  # type: ignore[arg-type]
    raise ValueError(f"a {type(value).__name__} has no JSON form")


def dumps(data: object) -> str:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def as_text(data: object) -> str:
    return data if isinstance(data, str) else dumps(data)


def referred_to(reference: str, schema: Any) -> Any:
    """The part of a JSON Schema that a reference such as "#/$defs/Order" names, or None."""
    for step in unquote(reference).split("/")[1:]:
        try:
            schema = schema[int(step) if isinstance(schema, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            return None
    return schema


def unfenced(text: str) -> str:
    """Without the Markdown fence around it, if it has one."""
    return _FENCE.sub("", text.strip()).strip()


def is_blank(text: str) -> bool:
    return _VISIBLE.search(text) is None


def parse_object(text: str) -> dict[str, Any]:
    """A call's arguments, as they can be stored. Raises ValueError, with a reason that a model can act on."""
    try:
        data = _DECODER.decode(unfenced(text) or "{}")
        if isinstance(data, str) and data.strip()[:1] in ("{", ""):  # encoded twice
            data = _DECODER.decode(data.strip() or "{}")
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if data is None or data == []:  # other ways to say that there are none
        return {}
    if not isinstance(data, dict):
        raise ValueError("it is not a JSON object")
    return dict(jsonable(data, depth=MAX_DEPTH))


def find_json(text: str) -> Iterator[Any]:
    """The JSON values in a model's reply, whatever fences or prose surround them."""
    try:
        yield jsonable(_DECODER.decode(unfenced(text)))
        return
    except (ValueError, RecursionError):
        position = 0
    # Bounded, since each false start may scan the rest of the text.
    for _ in range(100):
        if not (opening := _OPENING.search(text, position)):
            return
        try:
            value, position = _DECODER.raw_decode(text, opening.start())
            yield jsonable(value)
        except json.JSONDecodeError as error:
            # Resume after the fault: a piece from inside a broken value is not what the model meant.
            position = max(error.pos, opening.end())
        except (ValueError, RecursionError):
            return


def _refuse(number: str) -> NoReturn:
    raise ValueError(f"{number} is not a finite number")


def _finite(number: str) -> float:
    return value if math.isfinite(value := float(number)) else _refuse(number)


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    for key, value in pairs if len(found) < len(pairs) else ():
        if value is not found[key] and dumps(value) != dumps(found[key]):
            raise ValueError(f"it gives {key[:100]!r} two values")
    return found


def distinct(values: Iterable[Any]) -> list[Any]:
    """JSON values, each once, whatever the order of its keys."""
    return list({json.dumps(value, sort_keys=True): value for value in values}.values())


_OPENING = re.compile(r"[{\[]")
# Not strict, because models write raw line breaks inside strings.
_DECODER = json.JSONDecoder(parse_constant=_refuse, parse_float=_finite, object_pairs_hook=_unambiguous, strict=False)
