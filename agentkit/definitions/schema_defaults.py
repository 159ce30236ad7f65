"""The defaults of a tool that has a JSON Schema, whose validation fills in none."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from agentkit.definitions.callables import Callee
from agentkit.definitions.validators import validator_of
from agentkit.text import dumps


class _Collector:
    """Validated in place of a value that was left out, to learn which defaults apply to it."""

    def __init__(self) -> None:
        self.defaults: list[Any] = []


def with_defaults(arguments: dict[str, Any], schema: dict[str, Any], callee: Callee) -> dict[str, Any]:
    """Valid arguments, with what was left out spelt out. The function's own default wins, as it does in a call."""
    filled = _with_those_of_schema(arguments, schema) if '"default"' in dumps(schema) else dict(arguments)
    parameters = {each.name: each for each in callee.parameters}
    takes_any = any(each.kind is each.VAR_KEYWORD for each in callee.parameters)
    for name in [name for name in {**schema.get("properties", {}), **filled} if name not in arguments]:
        if name in parameters and parameters[name].default is not parameters[name].empty:
            filled[name] = parameters[name].default
        elif name in callee.bound or (name not in parameters and not takes_any):
            filled.pop(name, None)
    return filled


def _with_those_of_schema(arguments: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    check_properties = validator_of(schema).VALIDATORS["properties"]
    gaps: list[tuple[dict[str, Any], str, Any]] = []

    def note_gaps(validator: Any, properties: Any, instance: Any, parent: Any) -> Iterator[Any]:
        """The validator calls this for each object, wherever references and alternatives lead it."""
        earlier = len(gaps)
        errors = list(check_properties(validator, properties, instance, parent))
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
    validator_of(schema, properties=note_gaps, default=note_default).is_valid(filled)
    for instance, name, default in gaps:
        instance.setdefault(name, deepcopy(default))
    return filled
