"""A tool's parameters: the JSON Schema that the model sees, and the validation of what it sends."""

import inspect
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, Protocol, Union, get_args, get_origin, get_type_hints
from uuid import UUID

from django.utils import translation
from django.utils.functional import cached_property

from agentkit.definitions.arguments import refuse_non_finite
from agentkit.definitions.callables import Callee
from agentkit.definitions.context import ToolContext
from agentkit.definitions.lazy_text import translated
from agentkit.definitions.leniency import Refusal
from agentkit.definitions.patterns import matcher, without_patterns
from agentkit.definitions.validators import validator_of
from agentkit.exceptions import ConfigurationError
from agentkit.text import dumps

if TYPE_CHECKING:
    from agentkit.definitions.typed import Typed

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_TYPE_REMEDY = (
    "Use str, int, Decimal, a date, a list, a dataclass or a pydantic model. For a row, take its id and look it up."
)
_TYPED_DICT_REMEDY = "Before Python 3.12, a TypedDict inside a dataclass must be a typing_extensions.TypedDict."


class Parameters(Protocol):
    @property
    def schema(self) -> dict[str, Any]: ...

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The keyword arguments to call the tool with. Raises ValueError, with a reason that a model can act on."""


def _is_plain(hint: Any) -> bool:
    origin = get_origin(hint)
    parts = get_args(hint)
    if origin is Literal:
        return all(type(part) in (str, int, bool) for part in parts)
    if origin in (list, Sequence, Union, UnionType) or (origin is dict and parts[:1] == (str,)):
        return all(map(_is_plain, parts))
    return hint in (str, int, float, bool, NoneType, Decimal, date, datetime, time, UUID, list, dict, Any)


class HintedParameters:
    """Parameters read from a function's type hints."""

    def __init__(self, name: str, callee: Callee, descriptions: Mapping[str, str]) -> None:
        self._name = name
        self._descriptions = descriptions
        namespace = callee.namespace
        self._parameters = [
            each.replace(kind=each.KEYWORD_ONLY, annotation=self._hint(name, namespace, each))
            for each in callee.parameters
            if not (each.kind is each.VAR_KEYWORD and callee.binds_extra_keywords)
        ]
        self.names = [each.name for each in self._parameters]
        # A bad type must fail at start-up. Where none can be bad, importing pydantic is left to the first use.
        if not all(_is_plain(each.annotation) for each in self._parameters):
            _ = self._typed

    @cached_property
    def _typed(self) -> "Typed":
        from agentkit.definitions.hints import for_pydantic
        from agentkit.definitions.typed import Typed, has_schema

        # pydantic validates calls to this stand-in. Unlike a model's fields, its parameters may have any name.
        def collect(**arguments: Any) -> dict[str, Any]:
            return arguments

        copies: dict[type, type] = {}
        parameters = [each.replace(annotation=for_pydantic(each.annotation, copies)) for each in self._parameters]
        collect.__annotations__ = hints = {each.name: each.annotation for each in parameters}
        collect.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        try:
            typed = Typed(collect)
        except TypeError as error:
            culprits = [
                f"`{key}: {getattr(hint, '__name__', hint)}`" for key, hint in hints.items() if not has_schema(hint)
            ]
            remedy = _TYPED_DICT_REMEDY if "typing_extensions.TypedDict" in str(error) else _TYPE_REMEDY
            raise ConfigurationError(
                f"Tool {self._name!r} has a parameter whose type has no JSON Schema: {', '.join(culprits)}. {remedy}"
            ) from error
        for parameter, schema in typed.untranslated_schema["properties"].items():
            if self._descriptions.get(parameter):
                schema.setdefault("description", self._descriptions[parameter])
        return typed

    @property
    def schema(self) -> dict[str, Any]:
        return self._typed.schema

    @staticmethod
    def _hint(name: str, namespace: dict[str, Any], parameter: inspect.Parameter) -> Any:
        where = f"Parameter {parameter.name!r} of tool {name!r}"
        if parameter.kind in (*_VARIADIC, parameter.POSITIONAL_ONLY):
            raise ConfigurationError(f"{where} can't be passed by name. Name each one, or give @tool(schema=...).")
        if parameter.annotation is parameter.empty and parameter.name in ("self", "cls"):
            raise ConfigurationError(f"{where} is not bound. Make the tool of a bound method: tool(shop.{name}).")
        if parameter.annotation is parameter.empty:
            raise ConfigurationError(f"{where} has no type hint. Add one, such as `{parameter.name}: str`.")
        # One at a time, so that a return type imported only for type checkers does no harm.
        holder = type("Holder", (), {"__annotations__": {"hint": parameter.annotation}})
        try:
            hint = get_type_hints(holder, namespace, include_extras=True)["hint"]
        except NameError as error:
            remedy = "Import or define it at the top level of the function's module, before the tool is made."
            message = f"{where} has a type that is not imported at run time: {error}. {remedy}"
            raise ConfigurationError(message) from error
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
        offered = self._typed.untranslated_schema["properties"]
        aliases = dict(zip(self.names, offered, strict=True)) if len(offered) == len(self.names) else {}
        return {aliases.get(name, name): value for name, value in validated.items()}


class ExplicitParameters:
    """Parameters given as a JSON Schema. The tool gets the arguments as plain JSON values."""

    def __init__(self, name: str, schema: Mapping[str, Any], bound: Collection[str] = ()) -> None:
        """`bound` names the arguments that a partial has fixed."""
        import jsonschema  # here, because it is slow to import, and most projects never need it

        self._schema = dict(schema)
        self._bound = bound
        with translation.override(None):  # it may be too early to load translations
            plain = translated(self._schema)
        kind: Any = jsonschema.validators.validator_for(plain)
        try:
            kind.check_schema(plain, format_checker=None)  # whose formats include `re`'s idea of a pattern
        except jsonschema.SchemaError as error:
            raise ConfigurationError(f"The schema of tool {name!r} is not valid: {error.message}.") from error
        if plain.get("type") != "object":
            raise ConfigurationError(f'The schema of tool {name!r} must have "type": "object".')
        if without_patterns(plain, keeping=matcher) != plain:
            raise ConfigurationError(
                f"The schema of tool {name!r} has a pattern that can't be checked. Write it for Python's `re`."
            )
        if "properties" in plain:
            self._schema["properties"] = {key: rule for key, rule in schema["properties"].items() if key not in bound}
        if "required" in plain:
            self._schema["required"] = [key for key in schema["required"] if key not in bound]
        self.names = list(self._schema.get("properties", {}))

    @property
    def schema(self) -> dict[str, Any]:
        return dict(translated(self._schema))

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if fixed := [key for key in arguments if key in self._bound]:
            raise ValueError("; ".join(f"{key}: Unexpected keyword argument" for key in fixed))
        if errors := list(validator_of(self.schema).iter_errors(arguments)):
            reasons = (f"{'.'.join(map(str, each.path)) or 'value'}: {each.message[:200]}" for each in errors[:10])
            raise Refusal(reasons, _places_of(errors))
        return arguments


def _places_of(errors: Sequence[Any]) -> Iterator[Sequence[str | int]]:
    for error in errors:
        yield error.absolute_path
        yield from _places_of(error.context)  # why each alternative was refused
