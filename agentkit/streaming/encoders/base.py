import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from agentkit.definitions.waits import CLIENT
from agentkit.streaming.events import Event

Chunk = dict[str, Any]
LinkTo = Callable[[str], str]  # from a file's id to its address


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
        self.is_parked = False
        self.client_calls: dict[str, Chunk] = {}  # the `wait` events of the tools that the client has yet to run

    def encode(self, batch: list[Event]) -> str:
        # Each is written out as it is made, since a snapshot holds messages that later chunks add to.
        return "".join(map(data_line, self.up_to_date(batch)))

    def up_to_date(self, batch: list[Event]) -> Iterator[Chunk]:
        yield from self.chunks(batch)
        # Only at the end of a batch, which is the present, so that rejoining asks for nothing that has been answered.
        if self.is_parked and not self.is_finished:
            yield from self.render_pause()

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
        if self.open_channel not in (None, channel) and event.type not in ("status", "approval", "wait"):
            yield from self.close()
        if channel is None:
            self._follow(event)
            yield from getattr(self, f"on_{event.type}")(event.data)
            return
        if self.open_channel is None:
            self.open_channel = channel
            yield from self.render_start(channel)
        yield self.render_delta(channel, event.data["text"])

    def _follow(self, event: Event) -> None:
        if event.type == "status":
            self.is_parked = event.data["status"] == "waiting"
        elif event.type == "wait" and event.data["by"] == CLIENT:
            self.client_calls[event.data["id"]] = event.data
            if event.data["state"] == "ended":
                del self.client_calls[event.data["id"]]

    def close(self) -> Iterator[Chunk]:
        channel = self.open_channel
        self.open_channel = None
        if channel:
            yield from self.render_end(channel)

    def render_pause(self) -> Iterable[Chunk]:
        """If the turn waits for this client, ask it, and end the stream so that it can answer."""
        raise NotImplementedError

    def render_start(self, channel: str) -> Iterable[Chunk]:
        raise NotImplementedError

    def render_delta(self, channel: str, text: str) -> Chunk:
        raise NotImplementedError

    def render_end(self, channel: str) -> Iterable[Chunk]:
        raise NotImplementedError
