import json
from collections.abc import Iterable, Iterator
from typing import Any

from agentkit.streaming.events import Event

Chunk = dict[str, Any]


def data_line(data: object) -> str:
    # ASCII only, since some readers take U+2028 for a line break.
    return f"data: {json.dumps(data, separators=(',', ':'))}\n\n"


class Encoder:
    """agentkit's own server-sent events."""

    headers: dict[str, str] = {}
    is_finished = False  # an encoder may end its stream before the turn ends

    def opening(self) -> str:
        return "retry: 1000\n\n"

    def encode(self, batch: list[Event]) -> str:
        return "".join(f"id: {event.id}\nevent: {event.type}\n{data_line(event.data)}" for event in batch)


class ChunkEncoder(Encoder):
    """A format in which text and reasoning are opened and closed. `on_<type>` handles each event."""

    def __init__(self, *, can_take_back: bool) -> None:
        """A client from which text can't be taken back gets each reply whole, once it has been stored."""
        self.can_take_back = can_take_back
        self.open_channel: str | None = None
        self._held: dict[str, list[str]] = {}

    def encode(self, batch: list[Event]) -> str:
        return "".join(map(data_line, self.chunks(batch)))

    def chunks(self, batch: list[Event]) -> Iterator[Chunk]:
        for event in batch if self.can_take_back else self._without_drafts(batch):
            yield from self._chunks(event)

    def _without_drafts(self, batch: list[Event]) -> Iterator[Event]:
        for event in batch:
            if event.type.endswith("_delta"):
                self._held.setdefault(event.type, []).append(event.data["text"])
            elif event.type == "reset":
                self._held.clear()
            else:
                if event.type == "message":
                    for kind in ("reasoning_delta", "text_delta"):
                        if pieces := self._held.pop(kind, None):
                            yield Event(event.id, kind, {"text": "".join(pieces)})
                yield event

    def _chunks(self, event: Event) -> Iterator[Chunk]:
        channel = event.type.removesuffix("_delta") if event.type.endswith("_delta") else None
        if self.open_channel not in (None, channel) and event.type not in ("status", "approval"):
            yield from self.close()
        if channel is None:
            yield from getattr(self, f"on_{event.type}")(event.data)
            return
        if self.open_channel is None:
            self.open_channel = channel
            yield from self.render_start(channel)
        yield self.render_delta(channel, event.data["text"])

    def close(self) -> Iterator[Chunk]:
        channel, self.open_channel = self.open_channel, None
        if channel:
            yield from self.render_end(channel)

    def render_start(self, channel: str) -> Iterable[Chunk]:
        raise NotImplementedError

    def render_delta(self, channel: str, text: str) -> Chunk:
        raise NotImplementedError

    def render_end(self, channel: str) -> Iterable[Chunk]:
        raise NotImplementedError
