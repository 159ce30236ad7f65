"""An agent's typed output: what the model is asked for, and the reading of its answer."""

import re
from typing import Any

from agentkit.definitions.arguments import refuse_non_finite
from agentkit.exceptions import ConfigurationError
from agentkit.text import distinct, dumps, find_json, jsonable

_FIRST_KEY = re.compile(r"""\{\s*+["']?([\w-]++)["']?\s*+:""")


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
        readings, errors = [], []
        for candidate in [candidates[0], *filter(None, candidates[1:])]:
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
        refuse_non_finite(value)
        return value

    def dump(self, value: Any) -> Any:
        return jsonable(self._typed.dump(value))


def _has_a_rival(data: Any, copies: int, text: str) -> bool:
    """Whether another object opens with one of its keys. If that one is broken, the valid one may be only a draft."""
    if not (isinstance(data, dict) and data):
        return False

    def openings(text: str) -> int:
        return sum(key in data for key in _FIRST_KEY.findall(text))

    return openings(text) > copies * openings(dumps(data))
