"""Functions that hear of a signal durably. Rows hold only their names, so every process must define the same ones."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args

from django.dispatch import Signal

from agentkit import signals
from agentkit.definitions.agents import Agent
from agentkit.definitions.callables import names_taken_by
from agentkit.exceptions import ConfigurationError, suggest

F = TypeVar("F", bound=Callable[..., Any])
Effect = Literal["idempotent", "atomic"]

SIGNAL_NAMES = {signal: name for name, signal in vars(signals).items() if isinstance(signal, Signal)}

# What a signal gives besides the row that it reports.
_DERIVED: dict[str, dict[str, Callable[[Any], object]]] = {
    "person_requested": {
        "conversation": lambda execution: execution.turn.conversation.root or execution.turn.conversation,
        "reason": lambda execution: str(execution.arguments.get("reason", "")),
    }
}


def arguments_of(signal: str, row: object) -> dict[str, object]:
    return {_row_name(signal): row, **{name: derive(row) for name, derive in _DERIVED.get(signal, {}).items()}}


def _row_name(signal: str) -> str:
    return "turn" if signal.startswith("turn_") else "execution"


@dataclass(frozen=True, kw_only=True)
class Listener:
    name: str
    function: Callable[..., Any]
    signal: str
    agent: str | None
    effect: Effect

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise ConfigurationError(f"Listener {self.name!r} {problem}")

    def _problem(self) -> str | None:
        if not (isinstance(self.name, str) and 0 < len(self.name) <= 200):
            return "needs a name of 1 to 200 characters. Pass name=."
        if self.effect not in get_args(Effect):
            return f"has the unknown effect {self.effect!r}. {suggest(self.effect, get_args(Effect))}"
        if self.effect == "atomic" and inspect.iscoroutinefunction(self.function):
            return "is atomic, and Django has no async transactions. Make it a plain `def`."
        if not isinstance(self.agent, str | None):
            return f"needs an Agent or its name as its agent, not {self.agent!r}."
        offered = [_row_name(self.signal), *_DERIVED.get(self.signal, ()), "idempotency_key", "sender", "signal"]
        for each in inspect.signature(self.function).parameters.values():
            is_needed = each.default is each.empty and each.kind is not each.VAR_KEYWORD
            if is_needed and each.name not in offered:
                return f"takes {each.name!r}, which {self.signal} doesn't give. {suggest(each.name, offered)}"
        return None

    def call(self, row: object, idempotency_key: str) -> object:
        signal = getattr(signals, self.signal)
        offered = arguments_of(self.signal, row)
        offered |= {"idempotency_key": idempotency_key, "sender": type(row), "signal": signal}
        names = names_taken_by(self.function)
        return self.function(**{name: value for name, value in offered.items() if names is None or name in names})


listeners: list[Listener] = []


def listen(
    signal: Signal, *, agent: Agent | str | None = None, effect: Effect = "idempotent", name: str = ""
) -> Callable[[F], F]:
    """Have a worker call the function for each time that the signal is sent, whatever dies."""
    if not (isinstance(signal, Signal) and signal in SIGNAL_NAMES):
        raise ConfigurationError(
            f"@listen takes one of agentkit.signals, as in @listen(signals.turn_finished), not {signal!r}."
        )

    def decorate(function: F) -> F:
        if not callable(function) or not (name or hasattr(function, "__qualname__")):
            raise ConfigurationError(f"@listen needs a function, or a callable and name=, not {function!r}.")
        _register(
            Listener(
                name=name or f"{function.__module__}.{function.__qualname__}",
                function=function,
                signal=SIGNAL_NAMES[signal],
                agent=agent.name if isinstance(agent, Agent) else agent,
                effect=effect,
            )
        )
        return function

    return decorate


def _register(new: Listener) -> None:
    for old in listeners:
        hear_the_same = old.signal == new.signal and (old.agent == new.agent or None in (old.agent, new.agent))
        if old.name == new.name and hear_the_same:
            raise ConfigurationError(f"Another listener to {new.signal} is named {new.name!r}. Pass name= to one.")
    listeners.append(new)


def listening_to(signal: str, agent_name: str) -> list[Listener]:
    return [each for each in listeners if each.signal == signal and each.agent in (None, agent_name)]
