"""Reading arguments that are invalid as written, but have only one reasonable meaning.

There are two such slips: null for something that could have been left out, and a list or an object sent as JSON text.
Only a value that validation has refused is looked at, so whatever is valid keeps its meaning.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from agentkit.definitions.arguments import NOT_WRITTEN, part_of, refuse_non_finite
from agentkit.text import MAX_DEPTH, jsonable, referred_to

Path = tuple[str | int, ...]
Rule = dict[str, Any]  # a JSON Schema, or a part of one

_TYPES = {type(None): "null", str: "string", list: "array", dict: "object"}


class Refusal(ValueError):
    """`places` lead to the values that were refused. They may have extra steps, as pydantic adds for a union."""

    def __init__(self, reasons: Iterable[str], places: Iterable[Sequence[str | int]]) -> None:
        super().__init__("; ".join(reasons))
        self.places = list(places)


def mend(arguments: dict[str, Any], schema: Rule, refusal: Refusal) -> dict[str, Any]:
    """A copy without the slips. Raises ValueError if that is nested too deeply."""
    suspects = {path for place in refusal.places for path in _paths_along(place, arguments)}
    return dict(jsonable(_Mender(schema, suspects).mended(arguments, (), [schema]), depth=MAX_DEPTH))


def _paths_along(place: Sequence[str | int], arguments: dict[str, Any]) -> Iterable[Path]:
    found: dict[Path, Any] = {(): arguments}
    for step in place:
        parts = {(*path, step): part_of(value, step) for path, value in found.items()}
        found |= {path: part for path, part in parts.items() if part is not NOT_WRITTEN}
    return found


class _Mender:
    """It need not be exact about which of a schema's alternatives applies, since its result is validated again."""

    def __init__(self, schema: Rule, suspects: set[Path]) -> None:
        self._schema = schema
        self._suspects = suspects

    def mended(self, value: Any, path: Path, given: list[Any]) -> Any:
        if path not in self._suspects:
            return value
        rules = self._rules(given, value)
        if isinstance(value, str):
            return _decoded(value, rules)
        if isinstance(value, list):
            return [self.mended(each, (*path, index), _of_item(rules, index)) for index, each in enumerate(value)]
        if isinstance(value, dict):
            return {
                key: self.mended(each, (*path, key), _of_property(rules, key))
                for key, each in value.items()
                if not (each is None and (*path, key) in self._suspects and self._means_left_out(key, rules))
            }
        return value

    def _means_left_out(self, key: str, rules: list[Rule]) -> bool:
        declaring = [rule for rule in rules if key in rule.get("properties", ())]
        if not declaring or any(key in rule.get("required", ()) for rule in declaring):
            return False
        return not any(_allows(rule, None) for rule in self._rules(_of_property(declaring, key), None))

    def _rules(self, given: list[Any], value: Any) -> list[Rule]:
        """Those given, and all that they refer to or offer as alternatives."""
        found: dict[int, Rule] = {}
        waiting = list(given)
        while waiting:
            rule = waiting.pop()
            if isinstance(rule, dict) and id(rule) not in found and not _is_for_another_kind(rule, value):
                found[id(rule)] = rule
                waiting += self._led_to_by(rule)
        return list(found.values())

    def _led_to_by(self, rule: Rule) -> Iterator[Any]:
        for keyword in ("allOf", "anyOf", "oneOf"):
            yield from rule.get(keyword, ())
        yield from (rule.get("then"), rule.get("else"))
        if (reference := rule.get("$ref", "")).startswith("#"):
            yield referred_to(reference, self._schema)


def _decoded(text: str, rules: list[Rule]) -> Any:
    if any(_allows(rule, text) for rule in rules):
        return text
    try:
        value = json.loads(text, strict=False)  # models write raw line breaks inside strings
        refuse_non_finite(value)
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, list | dict) and any(_allows(rule, value) for rule in rules) else text


def _allows(rule: Rule, value: Any) -> bool:
    """Whether the rule itself names this value, or its type."""
    if value is None and rule.get("nullable"):  # OpenAPI's spelling
        return True
    if (choices := _choices(rule)) is not None:
        return value in choices
    types = rule.get("type", ())
    return _TYPES[type(value)] in ([types] if isinstance(types, str) else types)


def _choices(rule: Any) -> list[Any] | None:
    if not isinstance(rule, dict):
        return None
    return [rule["const"]] if "const" in rule else rule.get("enum")


def _is_for_another_kind(rule: Rule, value: Any) -> bool:
    """Whether an object's tag, such as `"kind": "cat"`, rules this alternative out."""
    if not isinstance(value, dict):
        return False
    tags = {key: _choices(each) for key, each in rule.get("properties", {}).items() if isinstance(value.get(key), str)}
    return any(choices and len(choices) == 1 and value[key] not in choices for key, choices in tags.items())


def _of_property(rules: list[Rule], key: str) -> list[Any]:
    found = []
    for rule in rules:
        if key in rule.get("properties", ()):
            found.append(rule["properties"][key])
        else:
            found += [rule.get("additionalProperties"), *rule.get("patternProperties", {}).values()]
    return found


def _of_item(rules: list[Rule], index: int) -> list[Any]:
    found = []
    for rule in rules:
        first = rule.get("prefixItems", ())
        rest = rule.get("items")
        if isinstance(rest, list):  # as drafts before 2020 wrote it
            first = rest
            rest = rule.get("additionalItems")
        found.append(first[index] if index < len(first) else rest)
    return found
