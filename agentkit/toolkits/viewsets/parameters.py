"""An action's path, query and body, as the one flat object that a tool takes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from agentkit.definitions.patterns import without_patterns
from agentkit.exceptions import suggest
from agentkit.providers.references import inlined
from agentkit.text import dumps
from agentkit.toolkits.viewsets.inspecting import Operation

Rule = dict[str, Any]  # a JSON Schema, or a part of one
Place = Literal["path", "query", "body", "whole_body", "header", "cookie"]

# A database column's own bounds say nothing to a model.
_UNBOUNDED = 2**31 - 1
_OF_NO_USE = ("readOnly", "writeOnly", "deprecated", "example", "discriminator")


@dataclass(frozen=True)
class Parameter:
    name: str  # as the view knows it
    place: Place
    rule: Rule
    is_required: bool
    is_comma_separated: bool = False


@dataclass(frozen=True)
class Offered:
    parameters: dict[str, Parameter]  # by the name that the model knows each by
    schema: Mapping[str, Any]

    @property
    def names_in_path(self) -> set[str]:
        return {each.name for each in self.parameters.values() if each.place == "path"}


def offered_by(
    operation: Operation, parents: Sequence[str], *, only: Sequence[str] | None, schema: Mapping[str, Any] | None
) -> Offered:
    """A `schema` describes the body or, of an action that has none, the query, in place of what the view declares."""
    action = operation.action
    found = [Parameter(name, "path", {"type": "string"}, is_required=True) for name in parents]
    found += _declared(operation) if schema is None else _given(operation, schema)
    parameters: dict[str, Parameter] = {}
    for each in found:
        if each.place in ("header", "cookie") or _is_file(each.rule):
            if each.is_required:
                kind = "file" if _is_file(each.rule) else each.place
                raise action.refusal(f"needs the {kind} {each.name!r}, which a model can't give.")
        else:
            # A field may have the name of the lookup, as a slug that can be changed does.
            parameters[f"new_{each.name}" if each.name in parameters else each.name] = each
    if only is not None:
        parameters = _narrowed(operation, parameters, only)
    whole = {
        "type": "object",
        "properties": {name: each.rule for name, each in parameters.items()},
        "required": [name for name, each in parameters.items() if each.is_required],
        "additionalProperties": False,  # DRF would pass over a read-only field, and the model would think it changed
    }
    if '"#/$defs/' in dumps(whole["properties"]):  # a serializer holds itself
        whole["$defs"] = (schema or {}).get("$defs") or _definitions(operation)
    return Offered(parameters, whole)


def _declared(operation: Operation) -> Iterator[Parameter]:
    if operation.why_no_serializer:
        raise operation.action.refusal(
            f"has no serializer that can be made without a real request ({operation.why_no_serializer}). If that needs "
            "the database, make the tool in the agent's `tools` function. Otherwise have get_serializer_class give one "
            "when `self.swagger_fake_view` is set, or use @extend_schema(request=), or give the tool a schema=."
        )
    yield from sorted(_outside_body(operation), key=lambda each: each.place != "path")
    if operation.body is None:
        return
    body = _rule_of(operation.body, operation)
    if "properties" not in body:  # a list, one of several shapes, or anything
        yield Parameter("body", "whole_body", body, is_required=True)
        return
    is_all_optional = operation.is_body_a_guess or operation.action.name == "partial_update"
    required = () if is_all_optional else body.get("required", ())
    for name, rule in body["properties"].items():
        yield Parameter(name, "body", rule, name in required)


def _outside_body(operation: Operation) -> Iterator[Parameter]:
    for each in operation.parameters:
        about = {"description": each["description"]} if each.get("description") else {}
        rule = _rule_of(each.get("schema", {}) | about, operation)
        yield Parameter(each["name"], each["in"], rule, bool(each.get("required")), each.get("explode") is False)


def _given(operation: Operation, schema: Mapping[str, Any]) -> Iterator[Parameter]:
    if not (isinstance(schema, Mapping) and isinstance(schema.get("properties"), Mapping)):
        raise operation.action.refusal('needs a JSON Schema with "properties" as its schema.')
    in_path = {each.name: each for each in _outside_body(operation) if each.place == "path"}
    yield from in_path.values()
    place: Place = "query" if operation.action.is_safe else "body"
    for name, rule in schema["properties"].items():
        if name not in in_path:
            yield Parameter(name, place, rule, name in schema.get("required", ()))


def _narrowed(operation: Operation, parameters: dict[str, Parameter], only: Sequence[str]) -> dict[str, Parameter]:
    action = operation.action
    if not isinstance(only, list | tuple):
        raise action.refusal(f"needs a list of names as its `only`, not {only!r}.")
    for name in only:
        if name not in parameters:
            raise action.refusal(f"has no parameter {name!r}. {suggest(name, parameters)}")
    kept = {name: each for name, each in parameters.items() if name in only or each.place == "path"}
    for name, each in parameters.items():
        if each.is_required and name not in kept:
            raise action.refusal(f"needs {name!r}, so that must be in its `only`.")
    return kept


def _definitions(operation: Operation) -> dict[str, Rule]:
    return {name: _as_json_schema(_with_own_references(each)) for name, each in operation.components.items()}


def _rule_of(described: Rule, operation: Operation) -> Rule:
    whole = inlined({**_as_json_schema(_with_own_references(described)), "$defs": _definitions(operation)})
    whole.pop("$defs", None)
    # The view checks a pattern, with flags that no schema has.
    rule: Rule = without_patterns(whole, keeping=lambda pattern: False)
    return rule


def _with_own_references(described: Rule) -> Rule:
    return dict(json.loads(dumps(described).replace('"#/components/schemas/', '"#/$defs/')))


def _as_json_schema(described: Any) -> Any:
    """From OpenAPI's dialect, and without what a request can't have."""
    if not isinstance(described, dict):
        return described
    rule = {key: value for key, value in described.items() if key not in _OF_NO_USE and not key.startswith("x-")}
    for key in rule.keys() & {"items", "additionalProperties", "not"}:
        rule[key] = _as_json_schema(rule[key])
    for key in rule.keys() & {"allOf", "anyOf", "oneOf"}:
        rule[key] = list(map(_as_json_schema, rule[key]))
    if "oneOf" in rule:  # two serializers may both fit, and it is for the view to choose
        rule["anyOf"] = rule.pop("oneOf")
    if "properties" in rule:
        writable = {name: each for name, each in rule["properties"].items() if not each.get("readOnly")}
        rule["properties"] = {name: _as_json_schema(each) for name, each in writable.items()}
        rule["required"] = [name for name in rule.get("required", ()) if name in writable]
    for bound in ("minimum", "maximum"):
        _mend_bound(rule, bound)
    return _with_notes_apart(rule)


def _mend_bound(rule: Rule, bound: str) -> None:
    exclusive = f"exclusive{bound.title()}"
    if bound in rule and not (isinstance(rule[bound], int | float) and abs(rule[bound]) < _UNBOUNDED):
        del rule[bound]
    if isinstance(rule.get(exclusive), bool) and rule.pop(exclusive) and bound in rule:
        rule[exclusive] = rule.pop(bound)


def _with_notes_apart(rule: Rule) -> Rule:
    title = rule.pop("title", "")
    notes = [rule.pop("description", "") or title]
    if "default" in rule:  # only in words, or an approved PATCH would be sent with it, and overwrite the field
        notes.append(f"The default is {dumps(rule.pop('default'))}.")
    if rule.get("format") == "decimal" and rule.get("type") == "string":
        rule.pop("pattern", None)
        rule = {"nullable": rule.pop("nullable", False), "anyOf": [rule, {"type": "number"}]}
    if rule.pop("nullable", False):
        rule = {"anyOf": [*(rule["anyOf"] if rule.keys() == {"anyOf"} else [rule]), {"type": "null"}]}
    description = " ".join(filter(None, notes))
    return rule | {"description": description} if description else rule


def _is_file(rule: Any) -> bool:
    if not isinstance(rule, dict):
        return False
    return rule.get("format") == "binary" or any(map(_is_file, [rule.get("items"), *rule.get("anyOf", ())]))
