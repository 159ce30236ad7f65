import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from agentkit.streaming.state import TurnState


class Feed:
    """The latest state of one watched turn: its rows, and the deltas that are ahead of them."""

    def __init__(self, turn_id: str) -> None:
        self.turn_id = turn_id
        self.state: TurnState | None = None
        self.version: Any = "unread"
        self.is_poked = True
        self.joined_at = self.read_at = 0.0  # the newest listener must not be given rows older than itself
        self.listeners: set[Callable[[], None]] = set()
        self._early: list[list[Any]] = []  # deltas that came before the text that they follow
        self._lock = threading.Lock()

    @property
    def has_gap(self) -> bool:
        return bool(self._early)

    def take_rows(self, loaded: TurnState) -> None:
        with self._lock:
            live, stored = self.state and self.state.draft, loaded.draft
            if live and stored and live.call_id == stored.call_id:  # Redis is usually ahead of the rows
                text, reasoning = max(live.text, stored.text, key=len), max(live.reasoning, stored.reasoning, key=len)
                loaded = replace(loaded, draft=replace(stored, text=text, reasoning=reasoning))
            self.state = loaded
            self._apply_deltas()
            # Those of any other call are either over, or will be in the rows soon.
            self._early = [delta for delta in self._early if stored and delta[0] == stored.call_id]

    def take_delta(self, delta: list[Any]) -> None:
        with self._lock:
            self._early.append(delta)
            self._apply_deltas()
        self.notify()

    def _apply_deltas(self) -> None:
        if not (self.state and (draft := self.state.draft)):
            return
        early, self._early = self._early, []
        for call_id, channel, offset, text in early:
            if call_id == draft.call_id and offset <= len(held := getattr(draft, channel)):
                draft = replace(draft, **{channel: held + text[len(held) - offset :]})
            else:
                self._early.append([call_id, channel, offset, text])
        self.state = replace(self.state, draft=draft)

    def notify(self) -> None:
        for listener in list(self.listeners):
            listener()
