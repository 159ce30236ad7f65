"""All use of pydantic's validation. It is slow to import, so this is imported only once a type needs it."""

from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema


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
            return self._adapter.validate_json(text)
        except ValidationError as error:
            problems = error.errors(include_url=False)[:10]
            reasons = (f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in problems)
            raise ValueError("; ".join(reasons)) from error

    def dump(self, value: Any) -> Any:
        return self._adapter.dump_python(value, mode="json", by_alias=True)


def has_schema(annotation: Any) -> bool:
    try:
        Typed(annotation)
    except TypeError:
        return False
    return True
