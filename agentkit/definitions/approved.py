"""Getting back the arguments that an approver was shown, for the tool as it is now.

What the model wrote is validated again, and only what it left out is put back. So a validator is never given its own
output, and one that now reads a written value differently stops the call.
"""

from contextlib import suppress
from copy import copy
from decimal import Decimal, InvalidOperation
from typing import Any

from agentkit.definitions.arguments import (
    NOT_WRITTEN,
    Fields,
    data_of,
    fields_of,
    is_placeholder,
    key_of,
    part_of,
    written_for,
)
from agentkit.definitions.tools import Tool
from agentkit.exceptions import ToolError
from agentkit.text import dumps, jsonable


def as_shown(
    tool: Tool[..., Any], written: dict[str, Any], shown: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """As `tool.read`, with every default. Raises ToolError if the tool can no longer take what was shown."""
    arguments = None
    reason = ""
    try:
        written, validated = tool.read(written)
        arguments = tool.with_defaults(validated)
    except ValueError as error:
        reason = f" ({error})"
    now = NOT_WRITTEN if arguments is None else tool.normalise(arguments, written)
    if not _matches(shown, now):
        with suppress(ValueError):
            _, validated = tool.read(_with_old_defaults(written, shown, now))
            arguments = tool.with_defaults(validated)
    if arguments is not None:
        aliases = tool.normalise(arguments, written)
        for name, alias in zip(list(arguments), aliases, strict=True):
            arguments[name] = _restored(arguments[name], part_of(shown, alias), part_of(written, alias))
        if _matches(shown, tool.normalise(arguments, written)):
            return written, arguments
    raise ToolError(
        f"The tool did not run, because it can no longer take the arguments that were put to the approver{reason}. "
        "A new call would need a new approval.",
        code="approval_outdated",
    )


def _with_old_defaults(written: Any, shown: Any, now: Any) -> Any:
    """What the model wrote, with each default that has changed spelt out as it was."""
    if written is NOT_WRITTEN:
        return _without_placeholders(shown)
    if isinstance(written, list) and isinstance(shown, list) and len(written) == len(shown):
        return [_with_old_defaults(each, shown[index], part_of(now, index)) for index, each in enumerate(written)]
    if not (isinstance(written, dict) and isinstance(shown, dict)):
        return written
    filled = dict(written)
    for key, each in shown.items():
        if not (is_placeholder(each) or _matches(each, part_of(now, key))):
            filled[key] = _with_old_defaults(part_of(written, key), each, part_of(now, key))
    return filled


def _without_placeholders(shown: Any) -> Any:
    if isinstance(shown, dict):
        return {key: _without_placeholders(each) for key, each in shown.items() if not is_placeholder(each)}
    return list(map(_without_placeholders, shown)) if isinstance(shown, list) else shown


def _restored(value: Any, shown: Any, written: Any) -> Any:
    """Puts back what validation can't be told: an order, and whatever it makes up itself, such as a time stamp."""
    if shown is NOT_WRITTEN or is_placeholder(shown) or _as_json(value, written) == dumps(shown):
        return value
    if isinstance(shown, dict) and fields_of(value):
        return _restored_object(value, shown, written)
    if isinstance(shown, dict) and type(value) is dict:
        return _restored_dictionary(value, shown, written)
    if isinstance(shown, list) and type(value) is list and len(value) == len(shown):
        return _restored_list(value, shown, written)
    if written is NOT_WRITTEN and not _matches(shown, data_of(value)):
        from agentkit.definitions.typed import Typed  # slow to import

        with suppress(TypeError, ValueError):
            return Typed(type(value)).parse(dumps(shown))
    return value


def _restored_object(value: Any, shown: dict[str, Any], written: Any) -> Any:
    restored = copy(value)  # it may be a default that is shared
    for name, field in fields_of(value).items():
        as_before = _restored(field.value, part_of(shown, name), written_for(written, name))
        if as_before is not field.value:
            object.__setattr__(restored, field.attribute, as_before)  # even if it is frozen
    return restored


def _restored_dictionary(value: dict[Any, Any], shown: dict[str, Any], written: Any) -> dict[Any, Any]:
    keys = {key_of(key): key for key in value}
    has_gained_written_key = any(written_for(written, name) is not NOT_WRITTEN for name in keys.keys() - shown.keys())
    if has_gained_written_key or len(keys) != len(value) or not shown.keys() <= keys.keys():
        return value
    return {keys[name]: _restored(value[keys[name]], each, written_for(written, name)) for name, each in shown.items()}


def _restored_list(value: list[Any], shown: list[Any], written: Any) -> list[Any]:
    by_text = {_as_json(each): each for each in value}
    if len(by_text) == len(value) and by_text.keys() == set(map(dumps, shown)):
        return [by_text[dumps(each)] for each in shown]
    if isinstance(written, list) and len(written) != len(value):
        return value
    return [_restored(each, shown[index], written_for(written, index)) for index, each in enumerate(value)]


def _as_json(value: Any, written: Any = NOT_WRITTEN) -> str:
    return dumps(jsonable(data_of(value, written)))


def _matches(shown: Any, now: Any) -> bool:
    """Whether a normalised value is the one that was stored as JSON."""
    if isinstance(shown, dict) and isinstance(now, dict):
        has_its_keys = shown.keys() <= now.keys() if isinstance(now, Fields) else shown.keys() == now.keys()
        return has_its_keys and all(_matches(each, now[key]) for key, each in shown.items())
    if isinstance(shown, list) and isinstance(now, list):
        return len(shown) == len(now) and all(map(_matches, shown, now))
    if now is NOT_WRITTEN:
        return False
    as_stored = jsonable(now)
    if type(as_stored) is type(shown) and as_stored == shown:
        return True
    # 10, 10.0 and "10.00" are one amount, even if the parameter's type has changed.
    try:
        return type(now) in (int, float, Decimal) and Decimal(str(shown)) == Decimal(str(now))
    except InvalidOperation:
        return False
