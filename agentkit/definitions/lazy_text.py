"""Text from `gettext_lazy`. A definition keeps it as it is, and it is translated in each turn's own language."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from django.utils.functional import Promise

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise as Text
else:
    Text = str | Promise

__all__ = ["Text", "is_text", "translated"]


def is_text(value: object) -> bool:
    return isinstance(value, str | Promise)


def translated(data: Any) -> Any:
    """A copy of JSON data, such as a schema, with its lazy text in the language that is active now."""
    if isinstance(data, Mapping):
        return {key: translated(each) for key, each in data.items()}
    if isinstance(data, list):
        return [translated(each) for each in data]
    return str(data) if isinstance(data, Promise) else data
