"""What a tool returns when its result will come later, and the checking of an answer to that."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import Any

from agentkit.definitions.arguments import refuse_non_finite
from agentkit.definitions.lazy_text import Text, is_text
from agentkit.definitions.type_names import type_named
from agentkit.definitions.validators import validator_of
from agentkit.exceptions import ConfigurationError
from agentkit.text import dumps, jsonable

LONGEST_WAIT = timedelta(days=3650)
LONGEST_PROMPT = 10_000

OWNER = "owner"
CLIENT = "client"


@dataclass(frozen=True)
class Wait:
    """The tool call waits, with no worker, until `resolve` answers it or `timeout` has passed.

    `by` says who may answer besides the project's code: "owner", "client" or a permission. With `on_timeout`, running
    out of time is no error, and that is the result.
    """

    timeout: timedelta | float
    expects: Any = None
    by: str | None = None
    prompt: Text = ""
    on_timeout: Any = None

    def __post_init__(self) -> None:
        is_duration = isinstance(self.timeout, timedelta | int | float) and not isinstance(self.timeout, bool)
        if not (is_duration and 0 <= self.seconds <= LONGEST_WAIT.total_seconds()):
            raise ConfigurationError(
                f"Wait.timeout must be a timedelta or a number of seconds, from zero to {LONGEST_WAIT.days} days, "
                f"not {self.timeout!r}."
            )
        is_permission = isinstance(self.by, str) and "." in self.by and len(self.by) <= 200
        if not (self.by in (None, OWNER, CLIENT) or is_permission):
            raise ConfigurationError(
                f'Wait.by must be "owner", "client", a permission such as "shop.pick_address" or None, not {self.by!r}.'
            )
        if isinstance(self.expects, Mapping):
            raise ConfigurationError("Wait.expects must be a type, such as a dataclass, and not a JSON Schema.")
        if not is_text(self.prompt):
            raise ConfigurationError(f"Wait.prompt must be text, not {self.prompt!r}.")
        if (length := len(str(self.prompt))) > LONGEST_PROMPT:
            raise ConfigurationError(f"Wait.prompt has {length} characters. The limit is {LONGEST_PROMPT}.")

    @property
    def seconds(self) -> float:
        return self.timeout.total_seconds() if isinstance(self.timeout, timedelta) else self.timeout


def schema_of(expects: Any) -> dict[str, Any]:
    from agentkit.definitions.typed import Typed  # slow to import

    try:
        return dict(jsonable(Typed(expects).schema))
    except Exception as error:  # pydantic has several kinds, as for an empty Literal
        raise ConfigurationError(
            f"Wait.expects is {expects!r}, which has no JSON Schema. Use str, a dataclass or a pydantic model."
        ) from error


def read_answer(data: Any, schema: dict[str, Any] | None, type_name: Any) -> Any:
    """The result that an answer gives. Raises ValueError, with the reason, if it doesn't fit.

    The type itself judges if it can be built again, since its validators are in no schema.
    """
    from agentkit.definitions.typed import Typed

    if type_name and (expects := type_named(type_name)):
        typed = Typed(expects)
        value = typed.parse(dumps(data))
        refuse_non_finite(value)
        return jsonable(typed.dump(value))
    if schema is not None and (errors := list(islice(validator_of(schema).iter_errors(data), 10))):
        reasons = (f"{'.'.join(map(str, each.path)) or 'value'}: {each.message[:200]}" for each in errors)
        raise ValueError("; ".join(reasons))
    return data
