"""One entry of a tenant's PROVIDERS. A tenant may have typed its values, and no check at start-up has seen them."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from agentkit.exceptions import ConfigurationError

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"([!-~]([ -~]*[!-~])?)?")


def _are_headers(value: object) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(name, str)
        and isinstance(text, str)
        and _HEADER_NAME.fullmatch(name)
        and _HEADER_VALUE.fullmatch(text)
        for name, text in value.items()
    )


_WANTED: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "PROTOCOL": ("a protocol's name", lambda value: isinstance(value, str)),
    "BASE_URL": ("text", lambda value: isinstance(value, str | None)),
    "API_KEY": ("text or a function", lambda value: isinstance(value, str | None) or callable(value)),
    "STREAM": ("True or False", lambda value: isinstance(value, bool)),
    "TIMEOUT": ("a positive number", lambda value: type(value) in (int, float) and value > 0),
    "HEADERS": ("a dictionary of printable ASCII text, with no spaces at the ends", _are_headers),
    "QUIRKS": (
        "a list of names",
        lambda value: isinstance(value, list | tuple | set) and all(isinstance(each, str) for each in value),
    ),
}


def check(entry: Mapping[str, Any], where: str) -> None:
    """It quotes no value, since any may be a secret."""
    for key, (wanted, is_sound) in _WANTED.items():
        if key in entry and not is_sound(entry[key]):
            raise ConfigurationError(f'{where} needs {wanted} as its "{key}".')


def address_in(entry: Mapping[str, Any]) -> str:
    """A blank one, as from a form's empty field, is none."""
    return str(entry.get("BASE_URL") or "").strip()


def laid_over(platforms: Mapping[str, Any], entry: Mapping[str, Any]) -> dict[str, Any]:
    if address := address_in(entry):  # whoever answers there must not be sent the platform's credentials
        return {**platforms, "API_KEY": "", "HEADERS": {}, **entry, "BASE_URL": address}
    return {**platforms, **entry, "BASE_URL": platforms["BASE_URL"]}
