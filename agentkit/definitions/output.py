"""An agent's typed output: what the model is asked for, and the reading of its answer."""

import re
from typing import Any

from agentkit.definitions.arguments import refuse_non_finite
from agentkit.exceptions import ConfigurationError
from agentkit.text import distinct, dumps, find_json, jsonable

_FIRST_KEY = re.compile(r"""\{\s*+["']?([\w-]++)["']?\s*+:""")
_FIRST_ITEM = re.compile(r"""\[\s*+(["'{\[\d-])""")


class OutputType:
    def __init__(self, annotation: Any) -> None:
        from agentkit.definitions.typed import Typed

        try:
            self._typed = Typed(annotation)
        except TypeError as error:
            raise ConfigurationError(
                f"The output type {annotation!r} has no JSON Schema. Use a pydantic model, a dataclass or a list."
            ) from error

    @property
    def instructions(self) -> str:
        return f"Your final answer must be JSON alone, valid against this JSON Schema:\n{dumps(self._typed.schema)}"

    def parse(self, text: str) -> Any:
        """The value in an answer. Raises ValueError, with a reason that the model can act on."""
        found = list(find_json(text))
        # Prose may hold scraps such as "[1]" or "{}", so the longest is tried first, and is the one to complain of.
        candidates = sorted(distinct(found), key=lambda each: len(dumps(each)), reverse=True)
        if not candidates:
            raise ValueError("it holds no JSON that can be read")
        readings = []
        errors = []
        for candidate in [candidates[0], *(each for each in candidates[1:] if each != {})]:
            try:
                readings.append((candidate, self._validate(candidate)))
            except ValueError as error:
                errors.append(error)
        if not readings:
            if isinstance(candidates[0], str) and candidates[0].lstrip().startswith(("{", "[")):  # encoded twice
                return self.parse(candidates[0])
            raise errors[0]
        data, value = readings[0]
        if len(readings) > 1 or _has_a_rival(data, found.count(data), text):
            raise ValueError("it holds more than one answer. Give only the one that you mean")
        return value

    def _validate(self, data: Any) -> Any:
        value = self._typed.parse(dumps(data))
        # Where every field has a default, any object at all would pass, and be read as the defaults.
        schema = self._typed.untranslated_schema
        has_only_defaults = schema.get("properties") and not schema.keys() & {"required", "additionalProperties"}
        if has_only_defaults and isinstance(data, dict) and data and data.keys().isdisjoint(schema["properties"]):
            raise ValueError(f"it has none of the fields {', '.join(schema['properties'])}")
        refuse_non_finite(value)
        return value

    def dump(self, value: Any) -> Any:
        return jsonable(self._typed.dump(value))


def _has_a_rival(data: Any, copies: int, text: str) -> bool:
    """Whether something else in the text opens as it does. If that is broken, the valid one may be only a draft."""
    return _openings_like(data, text) > copies * _openings_like(data, dumps(data))


def _openings_like(data: Any, text: str) -> int:
    if isinstance(data, dict):
        return sum(key in data for key in _FIRST_KEY.findall(text))
    if not isinstance(data, list):
        return 0
    kinds = {_kind_of(dumps(item)[0]) for item in data}
    lists = sum(_kind_of(start) in kinds or not data for start in _FIRST_ITEM.findall(text))
    # Objects count too, since the list may be one field of a broken one.
    return lists + len(_FIRST_KEY.findall(text))


def _kind_of(first_character: str) -> str:
    return "number" if first_character in "-0123456789" else first_character.replace("'", '"')
