r"""Patterns in a JSON Schema that Python's `re` can't compile, such as `^\p{L}+$`. They are written for JavaScript."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

# The keywords whose values are a schema or a list of them, and those whose values are schemas by name.
_NESTING = (
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "additionalItems", "contains"),
    *("additionalProperties", "propertyNames", "unevaluatedItems", "unevaluatedProperties"),
)
_NAMING = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
_POSIX_CLASS = re.compile(r"\[:\^?[a-z]+:\]")


def compiles(pattern: str) -> bool:
    if _POSIX_CLASS.search(pattern):  # `re` would take [[:alpha:]] for something else
        return False
    try:
        re.compile(pattern)
    except (re.error, OverflowError, FutureWarning):
        return False
    return True


@lru_cache(maxsize=256)
def matcher(pattern: str) -> Callable[[str], object] | None:
    """From `re`, or else from the engine inside pydantic, which knows Unicode's classes. None if neither reads it."""
    if compiles(pattern):
        return re.compile(pattern).search
    from pydantic_core import SchemaError, SchemaValidator, core_schema  # slow to import

    try:
        validator = SchemaValidator(core_schema.str_schema(pattern=pattern))
    except SchemaError:
        return None
    return validator.isinstance_python


def without_patterns(schema: Any, keeping: Callable[[str], object] = compiles) -> Any:
    """A copy that tells of such a pattern only in a description. OpenAI refuses a whole request that holds one.

    `keeping` says which values of `pattern` may stay.
    """
    if isinstance(schema, list):
        return [without_patterns(each, keeping) for each in schema]
    if not isinstance(schema, dict):
        return schema
    rule = dict(schema)
    for keyword in rule.keys() & _NESTING:
        rule[keyword] = without_patterns(rule[keyword], keeping)
    for keyword in rule.keys() & _NAMING:
        if isinstance(rule[keyword], dict):
            rule[keyword] = {name: without_patterns(each, keeping) for name, each in rule[keyword].items()}
    if isinstance(pattern := rule.get("pattern"), str) and not keeping(pattern):
        _describe(rule, f"It must match the regular expression {rule.pop('pattern')}")
    # Joined, as jsonschema joins them.
    if isinstance(by_name := rule.get("patternProperties"), dict) and not compiles(names := "|".join(by_name)):
        _describe(rule, f"It may have keys that match the regular expression {names}")
        del rule["patternProperties"]
        rule.pop("unevaluatedProperties", None)
        if (others := rule.get("additionalProperties", True)) is not True:
            rule["additionalProperties"] = {"anyOf": [*by_name.values(), *([others] if others is not False else [])]}
    _keep_permissive(rule, schema)
    return rule


def _describe(rule: dict[str, Any], sentence: str) -> None:
    rule["description"] = f"{rule.get('description', '')} {sentence}".lstrip()


def _keep_permissive(rule: dict[str, Any], original: dict[str, Any]) -> None:
    """Under these keywords, a part that now allows more would make the whole allow less."""
    if rule.get("oneOf") != original.get("oneOf"):
        rule.setdefault("anyOf", rule.pop("oneOf"))
    if rule.get("not") != original.get("not"):
        del rule["not"]
    if rule.get("if") != original.get("if"):
        for keyword in ("if", "then", "else"):
            rule.pop(keyword, None)
