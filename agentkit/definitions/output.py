"""An agent's typed output: what the model is asked for, and the reading of its answer."""

from typing import Any

from agentkit.definitions.arguments import refuse_non_finite
from agentkit.exceptions import ConfigurationError
from agentkit.text import dumps, find_json, jsonable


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
        # The longest, since prose may hold scraps such as "[1]".
        candidate = max(map(dumps, find_json(text)), key=len, default=None)
        if candidate is None:
            raise ValueError("it holds no JSON")
        value = self._typed.parse(candidate)
        refuse_non_finite(value)
        return value

    def dump(self, value: Any) -> Any:
        return jsonable(self._typed.dump(value))
