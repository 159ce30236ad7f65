from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal

from agentkit.providers.types import Provider, Reply, Request

Channel = Literal["text", "reasoning"]


class Protocol(ABC):
    """A wire format. One instance serves one request, and builds `self.reply` from what arrives.

    Errors in the usual shapes are raised before `parse_body` or `parse_event` sees them.
    """

    path: ClassVar[str]

    def __init__(self, provider: Provider, emit: Callable[[Channel, str], None]) -> None:
        self.provider = provider
        self.emit = emit
        self.reply = Reply()

    def render_headers(self) -> dict[str, str]:
        key = self.provider.api_key
        if not key:
            return {}
        return {"api-key": key} if "api-key-header" in self.provider.quirks else {"Authorization": f"Bearer {key}"}

    @abstractmethod
    def render_request(self, request: Request) -> dict[str, Any]:
        """The JSON body to post."""

    @abstractmethod
    def parse_body(self, body: dict[str, Any]) -> None:
        """Read a whole reply."""

    def parse_event(self, event: dict[str, Any]) -> None:
        """Read one event of a stream, and `emit` its new text."""
        raise NotImplementedError(f'{type(self).__name__} reads no streams: set "STREAM": False for this provider.')

    def close(self) -> None:  # noqa: B027
        """Complete `self.reply` after the last event. With no `finish`, the stream counts as cut."""


class InProcess(Protocol):
    """A model that needs no HTTP. `respond` fills in `self.reply`, or raises `ModelError`."""

    @abstractmethod
    def respond(self, request: Request) -> None: ...

    def render_request(self, request: Request) -> dict[str, Any]:
        raise NotImplementedError

    def parse_body(self, body: dict[str, Any]) -> None:
        raise NotImplementedError
