"""A reply's text on its way from a protocol to those who watch it."""

from collections.abc import Callable, Iterable
from itertools import groupby
from operator import itemgetter

from agentkit.exceptions import ModelError
from agentkit.providers import think_tags
from agentkit.providers.protocol import Channel
from agentkit.providers.redaction import Redactor


class Relay:
    """It joins the pieces that came together, sorts out reasoning in tags, and takes out credentials."""

    def __init__(self, redactor: Redactor, emit: Callable[[Channel, str], None]) -> None:
        self._gathered: list[tuple[Channel, str]] = []
        self.has_begun = False
        self.is_aborted = False
        self.gathers = False  # until each `flush`. A model in this process has no reads to flush after
        self._splitter = think_tags.Splitter()
        self._redactor = redactor
        self._emit = emit

    def add(self, channel: Channel, text: str) -> None:
        if self.is_aborted:
            raise ModelError("The request was aborted.", code="stream_cut")
        self._gathered.append((channel, text))
        if not self.gathers:
            self.flush()

    def flush(self) -> None:
        gathered = self._gathered
        self._gathered = []
        for channel, pieces in groupby(gathered, itemgetter(0)):
            text = "".join([piece for _, piece in pieces])
            self.has_begun = True
            sorted_out = list(self._splitter.feed(text)) if channel == "text" and text else [(channel, text)]
            # Even when all of it is held back, the caller learns that the model has written something.
            self._emit_redacted(sorted_out or [(channel, "")])

    def finish(self) -> None:
        """What was held back, in case it was the start of a tag or of a credential."""
        self._emit_redacted(self._splitter.finish())
        for piece in self._redactor.finish():
            self._emit(*piece)

    def _emit_redacted(self, pieces: Iterable[tuple[Channel, str]]) -> None:
        for piece in pieces:
            for safe in self._redactor.feed(*piece):
                self._emit(*safe)
