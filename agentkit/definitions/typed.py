"""All use of pydantic's validation. It is slow to import, so this is imported only once a type needs it."""

from typing import Any

from django.utils.functional import Promise
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from agentkit.definitions.hints import descriptions_of_fields, for_pydantic
from agentkit.definitions.lazy_text import translated
from agentkit.definitions.leniency import Refusal


class _SchemaWriter(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        """Titles only repeat the names, and are paid for in every request."""
        return False

    def encode_default(self, dft: Any) -> Any:
        return dft if isinstance(dft, Promise) else super().encode_default(dft)

    def model_schema(self, schema: Any) -> dict[str, Any]:
        return _with_descriptions(super().model_schema(schema), schema["cls"])

    def dataclass_schema(self, schema: Any) -> dict[str, Any]:
        return _with_descriptions(super().dataclass_schema(schema), schema["cls"])

    def typed_dict_schema(self, schema: Any) -> dict[str, Any]:
        return _with_descriptions(super().typed_dict_schema(schema), schema.get("cls"))


def _with_descriptions(schema: dict[str, Any], cls: type | None) -> dict[str, Any]:
    for name, text in descriptions_of_fields(cls).items() if cls else ():
        schema.get("properties", {}).get(name, {}).setdefault("description", text)
    return schema


class Typed:
    """A type, or a function's parameters. Raises TypeError if it has no JSON Schema."""

    def __init__(self, annotation: Any) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(for_pydantic(annotation, {}))
            self.untranslated_schema = self._adapter.json_schema(schema_generator=_SchemaWriter)
        except PydanticUserError as error:
            raise TypeError(str(error)) from error

    @property
    def schema(self) -> dict[str, Any]:
        return dict(translated(self.untranslated_schema))

    def parse(self, text: str) -> Any:
        """Raises ValueError, with a reason that a model can act on."""
        try:
            return self._adapter.validate_json(text)
        except ValidationError as error:
            problems = error.errors(include_url=False)
            reasons = (f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in problems[:10])
            raise Refusal(reasons, (each["loc"] for each in problems)) from error

    def dump(self, value: Any) -> Any:
        return self._adapter.dump_python(value, mode="json", by_alias=True)


def has_schema(annotation: Any) -> bool:
    try:
        Typed(annotation)
    except TypeError:
        return False
    return True
