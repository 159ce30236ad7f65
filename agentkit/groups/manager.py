"""The interface that every kind of manager implements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from django.utils.module_loading import import_string
from django.utils.translation import gettext

from agentkit.definitions.toolkit import Toolkit
from agentkit.exceptions import ConfigurationError, InvalidInput

if TYPE_CHECKING:
    from agentkit.groups.meeting import Meeting


@dataclass(frozen=True)
class Speak:
    agent: str
    cue: str = ""  # said to this speaker alone, after what it has not yet heard


@dataclass(frozen=True)
class Finish:
    """The turn's answer is the last thing that was said."""


class Manager:
    """It holds no state. `next` is asked afresh after every speech and every crash, and reads where things stand
    from the meeting. It runs under the conversation's lock, so it must be quick."""

    type: ClassVar[str]
    has_agent: ClassVar[bool] = False  # whether it needs `manager_agent_name`
    defaults: ClassVar[Mapping[str, Any]] = {}  # its settings. Each is text or a positive whole number

    def __init__(self, members: Sequence[str], config: Mapping[str, Any]) -> None:
        self.members = members
        self.agent: str = config.get("manager_agent_name", "")
        self.settings = {name: config.get(name, default) for name, default in self.defaults.items()}

    def validate(self) -> None:
        """Raise `InvalidInput`, naming the field, if the settings can't work."""
        for name, value in self.settings.items():
            if isinstance(self.defaults[name], str):
                if not (isinstance(value, str) and value.strip() and value.isprintable() and len(value) <= 32):
                    # Short, because a client may set it and it may end up in instructions.
                    message = gettext("{name} must be 1 to 32 characters, not {value!r}.")
                    raise InvalidInput(message.format(name=name, value=value), field=name)
            elif value != self.defaults[name] and not (type(value) is int and 1 <= value <= 10_000):
                message = gettext("{name} must be a whole number from 1 to 10000, not {value!r}.")
                raise InvalidInput(message.format(name=name, value=value), field=name)

    def next(self, meeting: Meeting) -> Speak | Sequence[Speak] | Finish:
        """Who speaks now. Several speak at once."""
        raise NotImplementedError

    def toolkit_for(self, agent: str) -> Toolkit | None:
        """What a speaker needs for its part. The result of a terminal tool here becomes `Speech.choice`."""
        return None

    def tolerates_failure_of(self, agent: str) -> bool:
        """Otherwise a speech that fails also fails the group's turn."""
        return False


M = TypeVar("M", bound=type[Manager])

_BUILT_IN = {
    "round_robin": "round_robin.RoundRobin",
    "supervisor": "supervisor.Supervisor",
    "dynamic": "dynamic.Dynamic",
    "sleeptime": "sleeptime.Sleeptime",
    "voice_sleeptime": "voice_sleeptime.VoiceSleeptime",
    "swarm": "swarm.Swarm",
}
_registered: dict[str, type[Manager]] = {}


def register_manager(manager: M) -> M:
    """A class decorator, for use in an app's agents.py."""
    if manager.type in _BUILT_IN or _registered.setdefault(manager.type, manager) is not manager:
        raise ConfigurationError(f"There is already a manager of the type {manager.type!r}.")
    return manager


def is_built_in(manager: Manager) -> bool:
    return manager.type in _BUILT_IN


def manager_types() -> list[str]:
    return [*_BUILT_IN, *_registered]


def manager_class(name: str) -> type[Manager] | None:
    found: type[Manager] | None = _registered.get(name)
    return import_string(f"agentkit.groups.managers.{_BUILT_IN[name]}") if name in _BUILT_IN else found
