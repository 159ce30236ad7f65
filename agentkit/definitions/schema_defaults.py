"""The defaults of a tool that has a JSON Schema, whose validation fills in none."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from typing import Any

from agentkit.text import dumps


class _Collector:
    """Validated in place of a value that was left out, to learn which defaults apply to it."""

    def __init__(self) -> None:
        self.defaults: list[Any] = []


def with_defaults(arguments: dict[str, Any], schema: Mapping[str, Any], function: Callable[..., Any]) -> dict[str, Any]:
    """Valid arguments, with what was left out spelt out. The function's own default wins, as it does in a call."""
    filled = _with_those_of_schema(arguments, schema) if '"default"' in dumps(schema) else dict(arguments)
    parameters = inspect.signature(function).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    for name in [name for name in {**schema.get("properties", {}), **filled} if name not in arguments]:
        if name in parameters and parameters[name].default is not inspect.Parameter.empty:
            filled[name] = parameters[name].default
        elif name not in parameters and not takes_any:
            filled.pop(name, None)
    return filled


def _with_those_of_schema(arguments: dict[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    # Imported here because they are slow to import, and most projects never need them.
    import jsonschema
    import referencing

    kind = jsonschema.validators.validator_for(schema)
    gaps: list[tuple[dict[str, Any], str, Any]] = []

    def note_gaps(validator: Any, properties: Any, instance: Any, parent: Any) -> Iterator[Any]:
        """The validator calls this for each object, wherever references and alternatives lead it."""
        earlier = len(gaps)
        errors = list(kind.VALIDATORS["properties"](validator, properties, instance, parent))
        if errors or not isinstance(instance, dict) or not instance.keys() >= set(parent.get("required", ())):
            del gaps[earlier:]  # an alternative that this object is not
            return iter(errors)
        for name in properties:
            if name not in instance:
                gaps.extend((instance, name, each) for each in defaults_of(validator, properties[name])[:1])
        return iter(())

    def defaults_of(validator: Any, rule: Any) -> list[Any]:
        """Its own default first, and then any that it refers to. One that breaks the rule would break the call."""
        found = [rule["default"]] if isinstance(rule, dict) and "default" in rule else []
        collector = _Collector()
        list(validator.descend(collector, rule))
        return [each for each in found + collector.defaults if not list(validator.descend(deepcopy(each), rule))]

    def note_default(validator: Any, default: Any, instance: Any, parent: Any) -> None:
        if isinstance(instance, _Collector):
            instance.defaults.append(default)

    filled = deepcopy(arguments)
    walker = jsonschema.validators.extend(kind, {"properties": note_gaps, "default": note_default})  # type: ignore[no-untyped-call]
    walker(schema, registry=referencing.Registry()).is_valid(filled)
    for instance, name, default in gaps:
        instance.setdefault(name, deepcopy(default))
    return filled
