from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import MAXYEAR, UTC, datetime, timedelta
from typing import Any

from agentkit.definitions.callables import names_taken_by
from agentkit.definitions.lazy_text import Text
from agentkit.exceptions import ConfigurationError, suggest


def check_permission_name(value: object, name: str) -> None:
    if value is not None and not (isinstance(value, str) and 0 < len(value) <= 200):
        raise ConfigurationError(f'{name} must be a permission such as "shop.approve_refund", not {value!r}.')


@dataclass(frozen=True, kw_only=True)
class Approval:
    """A call waits for a holder of `permission`, or for the conversation's owner if there is none.

    `when` is called with those of the tool's validated arguments that it names: `lambda amount: amount > 50`. So is
    `summary`, which gives the sentence that the approver reads. Both may also name `ctx`.
    """

    permission: str | None = None
    when: Callable[..., bool] | None = None
    expires_after: timedelta | float | None = None
    allow_self: bool = False
    summary: Callable[..., Text] | None = None
    preview: bool = False
    editable: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_permission_name(self.permission, "Approval.permission")
        for name, function in self._functions.items():
            if not callable(function):
                raise ConfigurationError(
                    f"Approval.{name} must be a function of the tool's arguments, not {function!r}."
                )
        if not isinstance(self.preview, bool):
            raise ConfigurationError(f"Approval.preview must be True or False, not {self.preview!r}.")
        if not (isinstance(self.editable, list | tuple) and all(isinstance(each, str) for each in self.editable)):
            raise ConfigurationError(f'Approval.editable must be a list, such as ["amount"], not {self.editable!r}.')
        object.__setattr__(self, "editable", tuple(self.editable))
        if not self._has_sound_expiry():
            raise ConfigurationError(
                "Approval.expires_after must be a positive timedelta or number of seconds that ends before the year "
                f"{MAXYEAR}, not {self.expires_after!r}. For no expiry, leave it out."
            )

    def _has_sound_expiry(self) -> bool:
        try:
            if (lifetime := self.lifetime) is None:
                return True
            return lifetime > timedelta(0) and (datetime.now(UTC) + lifetime).year < MAXYEAR
        except (TypeError, ValueError, OverflowError):
            return False

    @property
    def _functions(self) -> dict[str, Callable[..., Any]]:
        given: dict[str, Any] = {"when": self.when, "summary": self.summary}
        return {name: function for name, function in given.items() if function is not None}

    def misfit(self, known: Collection[str]) -> str | None:
        """What is wrong, if it names an argument that a tool with these doesn't have."""
        named = {
            option: [name for name in names_taken_by(function) or () if name != "ctx"]
            for option, function in self._functions.items()
        }
        for option, names in {**named, "editable": self.editable}.items():
            for name in names:
                if name not in known:
                    return f"has no argument {name!r} for its Approval's `{option}`. {suggest(name, known)}"
        return None

    @property
    def deciders(self) -> "Approval":
        """The part of the rule that says who may decide."""
        return Approval(permission=self.permission, allow_self=self.allow_self)

    @property
    def lifetime(self) -> timedelta | None:
        if isinstance(self.expires_after, int | float):
            return timedelta(seconds=self.expires_after)
        return self.expires_after
