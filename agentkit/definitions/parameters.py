"""A tool's parameters: the JSON Schema that the model sees, and the validation of what it sends."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, Protocol, Union, get_args, get_origin, get_type_hints
from uuid import UUID

from django.utils.functional import cached_property

from agentkit.definitions.arguments import refuse_non_finite
from agentkit.definitions.context import ToolContext
from agentkit.exceptions import ConfigurationError
from agentkit.text import dumps

if TYPE_CHECKING:
    from agentkit.definitions.typed import Typed

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Parameters(Protocol):
    @property
    def schema(self) -> dict[str, Any]: ...

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The keyword arguments to call the tool with. Raises ValueError, with a reason that a model can act on."""


def takes_context(function: Callable[..., Any]) -> bool:
    first = next(iter(inspect.signature(function).parameters.values()), None)
    if first is None:
        return False
    if first.annotation is first.empty:
        return first.name == "ctx"
    return first.annotation is ToolContext or str(first.annotation).strip("'\"").split(".")[-1] == "ToolContext"


def _own_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())[takes_context(function) :]


def _is_plain(hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Literal:
        return all(type(part) in (str, int, bool) for part in parts)
    if origin in (list, Sequence, Union, UnionType) or (origin is dict and parts[:1] == (str,)):
        return all(map(_is_plain, parts))
    return hint in (str, int, float, bool, NoneType, Decimal, date, datetime, time, UUID, list, dict, Any)


class HintedParameters:
    """Parameters read from a function's type hints."""

    def __init__(self, name: str, function: Callable[..., Any], descriptions: Mapping[str, str]) -> None:
        self._name, self._descriptions = name, descriptions
        self._parameters = [
            each.replace(kind=each.KEYWORD_ONLY, annotation=self._hint(name, function, each))
            for each in _own_parameters(function)
        ]
        self.names = [each.name for each in self._parameters]
        # A bad type must fail at start-up. Where none can be bad, importing pydantic is left to the first use.
        if not all(_is_plain(each.annotation) for each in self._parameters):
            _ = self._typed

    @cached_property
    def _typed(self) -> "Typed":
        from agentkit.definitions.typed import Typed, has_schema

        # pydantic validates calls to this stand-in. Unlike a model's fields, its parameters may have any name.
        def collect(**arguments: Any) -> dict[str, Any]:
            return arguments

        collect.__annotations__ = hints = {each.name: each.annotation for each in self._parameters}
        collect.__signature__ = inspect.Signature(self._parameters)  # type: ignore[attr-defined]
        try:
            typed = Typed(collect)
        except TypeError as error:
            culprits = [
                f"`{key}: {getattr(hint, '__name__', hint)}`" for key, hint in hints.items() if not has_schema(hint)
            ]
            raise ConfigurationError(
                f"Tool {self._name!r} has a parameter whose type has no JSON Schema: {', '.join(culprits)}. "
                "Use str, int, Decimal, a date, a list, a dataclass or a pydantic model. "
                "For a row, take its id and look it up."
            ) from error
        for parameter, schema in typed.schema["properties"].items():
            if self._descriptions.get(parameter):
                schema.setdefault("description", self._descriptions[parameter])
        return typed

    @property
    def schema(self) -> dict[str, Any]:
        return self._typed.schema

    @staticmethod
    def _hint(name: str, function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
        where = f"Parameter {parameter.name!r} of tool {name!r}"
        if parameter.kind in (*_VARIADIC, parameter.POSITIONAL_ONLY):
            raise ConfigurationError(f"{where} can't be passed by name. Name each one, or give @tool(schema=...).")
        if parameter.annotation is parameter.empty:
            raise ConfigurationError(f"{where} has no type hint. Add one, such as `{parameter.name}: str`.")
        # One at a time, so that a return type imported only for type checkers does no harm.
        holder = type("Holder", (), {"__annotations__": {"hint": parameter.annotation}})
        namespace = getattr(inspect.unwrap(function), "__globals__", {})
        try:
            hint = get_type_hints(holder, namespace, include_extras=True)["hint"]
        except NameError as error:
            raise ConfigurationError(f"{where} has a type that is not imported at run time: {error}.") from error
        if hint is ToolContext:
            raise ConfigurationError(f"{where} is a ToolContext, so it must come first.")
        return hint

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        validated = dict(self._typed.parse(dumps(arguments)))
        named = self.by_alias(validated)
        has_other_alias = not arguments.keys() <= named.keys()
        refuse_non_finite(named if has_other_alias else {name: named[name] for name in arguments})
        return validated

    def by_alias(self, validated: dict[str, Any]) -> dict[str, Any]:
        """Under the names that the model knows them by."""
        offered = self.schema["properties"]
        aliases = dict(zip(self.names, offered, strict=True)) if len(offered) == len(self.names) else {}
        return {aliases.get(name, name): value for name, value in validated.items()}


class ExplicitParameters:
    """Parameters given as a JSON Schema. The tool gets the arguments as plain JSON values."""

    def __init__(self, name: str, schema: Mapping[str, Any]) -> None:
        # Imported here because it is slow to import, and most projects never need it.
        import jsonschema
        import referencing

        self.schema = dict(schema)
        kind = jsonschema.validators.validator_for(self.schema)
        try:
            kind.check_schema(self.schema)
        except jsonschema.SchemaError as error:
            raise ConfigurationError(f"The schema of tool {name!r} is not valid: {error.message}.") from error
        if self.schema.get("type") != "object":
            raise ConfigurationError(f'The schema of tool {name!r} must have "type": "object".')
        self.names = list(self.schema.get("properties", {}))
        # An empty registry keeps jsonschema from fetching a remote "$ref".
        self._validator = kind(self.schema, registry=referencing.Registry())

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        problems = [
            f"{'.'.join(map(str, error.path)) or 'value'}: {error.message[:200]}"
            for error in self._validator.iter_errors(arguments)
        ]
        if problems:
            raise ValueError("; ".join(problems[:10]))
        return arguments
