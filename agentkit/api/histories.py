"""A chat client's request. It holds the whole history, which only grows, so only the end of that is parsed."""

import codecs
from contextlib import suppress
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from django.conf import global_settings
from django.utils.translation import gettext
from rest_framework.exceptions import ParseError
from rest_framework.parsers import BaseParser

from agentkit.api import outline, parsers
from agentkit.api.outline import Span
from agentkit.api.parsers import TooLarge
from agentkit.conf import settings
from agentkit.exceptions import InvalidInput
from agentkit.streaming.encoders.ag_ui import LONGEST_SNAPSHOT

# About the longest string that V8 can make, so Chrome and Node can't post more.
LONGEST_BODY = 512 * 1024 * 1024
# These, and not the bytes of photos, are what reading a body spends its time on.
MOST_PUNCTUATION = 4_000_000
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b"[]{},"))
_SMALL_BODY = global_settings.DATA_UPLOAD_MAX_MEMORY_SIZE


class History(dict[str, Any]):
    """The request's fields, once `load` has read them. Its `messages` begin at the user's newest."""

    def __init__(self, stream: IO[bytes], encoding: str, *, keeps_earlier: bool) -> None:
        self._unread: IO[bytes] | None = stream
        self._encoding = encoding
        self._keeps_earlier = keeps_earlier
        self.earlier: list[dict[str, Any]] | None = None  # the other messages, if they are wanted and small enough

    def load(self) -> None:
        stream = self._unread
        self._unread = None
        if stream is None:
            return
        with SpooledTemporaryFile(outline.PIECE) as file:
            _copy_as_utf8(stream, self._encoding, file)
            size = file.tell()
            messages = outline.find_messages(file)
            if not messages:
                self.update(_parse_without_messages(file, size))
                self.earlier = []
                return
            newest = _newest_from_user(file, messages)
            earlier = Span(messages[0].start, messages[newest].start)
            self.update(_parse_fields(file, Span(0, earlier.start), Span(earlier.end, size)))
            if self._keeps_earlier and len(earlier) <= LONGEST_SNAPSHOT:
                # Nothing in an earlier message may stop a new one: it may be the very one that we refused.
                with suppress(TooLarge, ParseError):
                    self.earlier = _parse(b"[%s]" % earlier.read(file).rstrip().removesuffix(b","))


class HistoryParser(BaseParser):
    """Not one of DRF's JSON parsers, for which it would read the whole body into memory first."""

    media_type = "application/json"
    keeps_earlier = False

    def parse(self, stream: Any, media_type: str | None = None, parser_context: Any = None) -> History:
        size = parsers.declared_size(parser_context)
        _check_size(size)
        history = History(stream, parser_context["encoding"], keeps_earlier=self.keeps_earlier)
        # An authenticator can set off parsing. So a large body is left to the view, which knows who has sent it.
        if size <= _SMALL_BODY:
            history.load()
        return history


class WholeHistoryParser(HistoryParser):
    keeps_earlier = True


def _check_size(size: int) -> None:
    if size > LONGEST_BODY:
        message = gettext("The request is over {limit} bytes. Post only the newest message.")
        raise TooLarge(message.format(limit=LONGEST_BODY))


def _copy_as_utf8(stream: IO[bytes], encoding: str, file: IO[bytes]) -> None:
    punctuation = 0
    try:
        for text in codecs.iterdecode(iter(partial(stream.read, outline.PIECE), b""), encoding):
            piece = text.encode()
            file.write(piece)
            _check_size(file.tell())
            punctuation += len(piece.translate(None, _NOT_PUNCTUATION))
            if punctuation > MOST_PUNCTUATION:
                message = gettext("The request has over {limit} brackets and commas. Post only the newest message.")
                raise TooLarge(message.format(limit=MOST_PUNCTUATION))
    except UnicodeError as error:
        raise parsers.malformed(error) from None


def _newest_from_user(file: IO[bytes], messages: list[Span]) -> int:
    """Its index, or 0 if there is none."""
    for index in reversed(range(len(messages))):
        _check_parsed_size(messages[-1].end - messages[index].start)
        if _parse(messages[index].read(file)).get("role") == "user":
            return index
    return 0


def _parse_without_messages(file: IO[bytes], size: int) -> dict[str, Any]:
    fields = _parse_fields(file, Span(0, size))
    if isinstance(fields.get("messages"), list) and fields["messages"]:  # which the outline has missed
        raise InvalidInput(gettext("Give `messages` once, under a key with no escapes."), field="messages")
    return fields


def _parse_fields(file: IO[bytes], *spans: Span) -> dict[str, Any]:
    _check_parsed_size(sum(map(len, spans)))
    fields = _parse(b"".join(span.read(file) for span in spans))
    if not isinstance(fields, dict):
        raise ParseError(gettext("The body must be a JSON object."))
    return fields


def _check_parsed_size(size: int) -> None:
    # Enough for the largest file in base64, twice: AG-UI may send it in both of its forms.
    limit = parsers.text_allowance() + 3 * settings.MAX_FILE_BYTES
    if size > limit:
        message = gettext(
            "Without its earlier messages, the request is over {limit} bytes, which follows from MAX_INPUT_CHARS and "
            "MAX_FILE_BYTES. Send fewer or smaller files."
        )
        raise TooLarge(message.format(limit=limit))


def _parse(body: bytes) -> Any:
    # The outputs of tools are often rows of short values. What makes a body large is its files, which are not.
    return parsers.parse_json(body, "utf-8", extra_room=6 * min(len(body), _SMALL_BODY))
