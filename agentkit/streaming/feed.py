import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol, Self


class Watched(Protocol):
    """A turn, or a window on a conversation. Watchers of equal ones share a feed."""

    @classmethod
    def versions(cls, watched: Sequence[Self], /) -> dict[Self, Any]:
        """For each, a value that changes whenever its state does."""

    def channels(self, current: Any) -> list[str]:
        """Where on the bus its deltas and the notices of its changes come."""

    def load(self, earlier: Any = None) -> Any:
        """Its state: a dataclass with a `draft`."""


class Feed:
    """The latest state of what is watched: its rows, and the deltas that are ahead of them."""

    def __init__(self, watched: Watched) -> None:
        self.watched = watched
        self.state: Any = None
        self.version: Any = "unread"
        self.may_have_changed = True
        self.joined_at = self.read_at = 0.0  # the newest listener must not be given rows older than itself
        self.listeners: set[Callable[[], None]] = set()
        self._early: list[list[Any]] = []  # deltas that came before the text that they follow
        self._lock = threading.Lock()

    @property
    def has_gap(self) -> bool:
        return bool(self._early)

    @property
    def channels(self) -> list[str]:
        return self.watched.channels(self.state)

    def take_rows(self, loaded: Any) -> None:
        with self._lock:
            live = self.state and self.state.draft
            stored = loaded.draft
            if live and stored and live.model_call_id == stored.model_call_id:  # Redis is usually ahead of the rows
                text = max(live.text, stored.text, key=len)
                reasoning = max(live.reasoning, stored.reasoning, key=len)
                loaded = replace(loaded, draft=replace(stored, text=text, reasoning=reasoning))
            self.state = loaded
            self._apply_deltas()
            # Those of any other model call are either over, or will be in the rows soon.
            self._early = [delta for delta in self._early if stored and delta[0] == stored.model_call_id]

    def take_delta(self, delta: list[Any]) -> None:
        with self._lock:
            self._early.append(delta)
            self._apply_deltas()
        self.notify()

    def _apply_deltas(self) -> None:
        if not (self.state and (draft := self.state.draft)):
            return
        early = self._early
        self._early = []
        for model_call_id, channel, offset, text in early:
            if model_call_id == draft.model_call_id and offset <= len(held := getattr(draft, channel)):
                draft = replace(draft, **{channel: held + text[len(held) - offset :]})
            else:
                self._early.append([model_call_id, channel, offset, text])
        self.state = replace(self.state, draft=draft)

    def notify(self) -> None:
        for listener in list(self.listeners):
            listener()
