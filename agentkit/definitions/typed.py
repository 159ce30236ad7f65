"""All use of pydantic's validation. It is slow to import, so this is imported only once a type needs it."""

import json
import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from agentkit.definitions.arguments import normalise


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and are paid for in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Typed:
    """A type, or a function's parameters. Raises TypeError if it has no JSON Schema."""

    def __init__(self, annotation: Any) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            self.schema = self._adapter.json_schema(schema_generator=_Untitled)
        except PydanticUserError as error:
            raise TypeError(str(error)) from error

    def parse(self, text: str) -> Any:
        """Raises ValueError, with a reason that a model can act on."""
        try:
            value = self._adapter.validate_json(text)
        except ValidationError as error:
            problems = error.errors(include_url=False)[:10]
            reasons = (f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in problems)
            raise ValueError("; ".join(reasons)) from error
        _refuse_non_finite(value, text)
        return value

    def dump(self, value: Any) -> Any:
        return self._adapter.dump_python(value, mode="json", by_alias=True)


def _refuse_non_finite(value: Any, text: str) -> None:
    """pydantic reads "NaN" as a float, and NaN is neither above nor below any limit.

    Its setting against that doesn't reach into a project's own models. A default may be infinite, so only a value
    that the text could have given is refused.
    """
    for path, number in _leaves(normalise(value)):
        if isinstance(number, float | Decimal) and not Decimal(number).is_finite():
            written = [_as_float(each) for _, each in _leaves(json.loads(text))]
            if any(map(math.isinf, written)) or (Decimal(number).is_nan() and any(map(math.isnan, written))):
                raise ValueError(f"{'.'.join(path) or 'value'}: Input should be a finite number")


def _leaves(data: Any, *path: str) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(data, dict | list):
        for key, each in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _leaves(each, *path, str(key))
    else:
        yield path, data


def _as_float(written: object) -> float:
    try:
        return float(str(written))
    except ValueError:
        return 0


def has_schema(annotation: Any) -> bool:
    try:
        Typed(annotation)
    except TypeError:
        return False
    return True
