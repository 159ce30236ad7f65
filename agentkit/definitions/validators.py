"""Validating against a JSON Schema. jsonschema is slow to import, and most projects never need it."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache
from typing import Any

from agentkit.definitions.patterns import matcher


def validator_of(schema: dict[str, Any], **keywords: Callable[..., Any]) -> Any:
    """`keywords` are functions to use in place of jsonschema's own."""
    import referencing
    from jsonschema import validators

    kind = _with_own_checks(validators.validator_for(schema))
    if keywords:
        kind = validators.extend(kind, keywords)  # type: ignore[no-untyped-call]
    # With "$schema", a reference to the root would bring back jsonschema's own functions.
    rules = {key: value for key, value in schema.items() if key != "$schema"}
    # An empty registry keeps jsonschema from fetching a remote "$ref".
    return kind(rules, registry=referencing.Registry())


@cache
def _with_own_checks(kind: type) -> Any:
    from jsonschema import validators

    checks = {"pattern": _check_pattern, "multipleOf": _check_multiple}
    return validators.extend(kind, checks)  # type: ignore[no-untyped-call]


def _check_pattern(validator: Any, pattern: str, instance: Any, parent: Any) -> Iterator[Exception]:
    from jsonschema import ValidationError

    matches = matcher(pattern)
    if isinstance(instance, str) and not (matches and matches(instance)):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _check_multiple(validator: Any, step: float, instance: Any, parent: Any) -> Iterator[Exception]:
    """By the digits as they were written. In floats, 19.99 is no multiple of 0.01."""
    from jsonschema import ValidationError

    if validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(step)):
        yield ValidationError(f"{instance!r} is not a multiple of {step}")
