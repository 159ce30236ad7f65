from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from agentkit.exceptions import ConfigurationError


def check_permission_name(value: object, name: str) -> None:
    if value is not None and not (isinstance(value, str) and 0 < len(value) <= 200):
        raise ConfigurationError(f'{name} must be a permission such as "shop.approve_refund", not {value!r}.')


@dataclass(frozen=True, kw_only=True)
class Approval:
    """A call waits for a holder of `permission`, or for the conversation's owner if there is none.

    `when` is called with those of the tool's validated arguments that it names: `lambda amount: amount > 50`.
    """

    permission: str | None = None
    when: Callable[..., bool] | None = None
    expires_after: timedelta | float | None = None
    allow_self: bool = False

    def __post_init__(self) -> None:
        check_permission_name(self.permission, "Approval.permission")
        if self.when is not None and not callable(self.when):
            raise ConfigurationError(f"Approval.when must be a function of the tool's arguments, not {self.when!r}.")
        if not isinstance(self.expires_after, timedelta | int | float | None) or (
            self.lifetime is not None and self.lifetime <= timedelta(0)
        ):
            raise ConfigurationError(
                f"Approval.expires_after must be a positive timedelta or number of seconds, not {self.expires_after!r}."
            )

    @property
    def deciders(self) -> "Approval":
        """The part of the rule that says who may decide."""
        return Approval(permission=self.permission, allow_self=self.allow_self)

    @property
    def lifetime(self) -> timedelta | None:
        if isinstance(self.expires_after, int | float):
            return timedelta(seconds=self.expires_after)
        return self.expires_after
