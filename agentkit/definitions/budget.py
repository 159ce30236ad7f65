from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

from agentkit.exceptions import ConfigurationError


def dollars(value: object, name: str) -> Decimal:
    try:
        amount = Decimal(str(value))
        if amount.is_finite() and amount >= 0:
            return amount
    except InvalidOperation:
        pass
    raise ConfigurationError(f'{name} must be an amount of US dollars, such as "0.50", not {value!r}.')


@dataclass(frozen=True, kw_only=True)
class Budget:
    """`depth`, `tokens` and `cost` cover a turn with its descendants. The others are per turn."""

    steps: int = 25
    tool_calls: int = 100
    seconds: float = 600
    depth: int = 3
    tokens: int | None = None
    cost: Decimal | str | float | None = None

    def __post_init__(self) -> None:
        for name, least in {"steps": 1, "tool_calls": 0, "depth": 0, "tokens": 1}.items():
            value = getattr(self, name)
            if (type(value) is not int or value < least) and (name, value) != ("tokens", None):
                raise ConfigurationError(f"Budget.{name} must be a whole number, at least {least}, not {value!r}.")
        if not isinstance(self.seconds, int | float) or not 0 < self.seconds < 1e9:
            raise ConfigurationError(f"Budget.seconds must be a positive number, not {self.seconds!r}.")
        if self.cost is not None:
            object.__setattr__(self, "cost", dollars(self.cost, "Budget.cost"))
