"""Where each message lies in a chat client's JSON, found a piece at a time and without parsing any of them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import IO

from django.utils.translation import gettext

from agentkit.exceptions import InvalidInput

PIECE = 64 * 1024
MOST_MESSAGES = 20_000
_MOST_FIELDS = 1000  # lists and objects before `messages`
_MOST_SPACE = 256  # around `"messages":`, and between two messages

# Up to the next bracket, or to a string that the piece ends in. Possessive, so that it takes linear time.
_NEXT_BRACKET = re.compile(rb'(?:[^][{}"]++|"[^"]*+")*+([][{}"]?)')
_MESSAGES_KEY = re.compile(rb'[{,]\s*"messages"\s*:\s*\Z')


@dataclass(frozen=True, slots=True)
class Span:
    start: int
    end: int

    def __len__(self) -> int:
        return self.end - self.start

    def read(self, file: IO[bytes]) -> bytes:
        file.seek(self.start)
        return file.read(len(self))


def find_messages(file: IO[bytes]) -> list[Span]:
    """The objects in the body's `messages`, or none if it has no such list. The file must be in UTF-8."""
    brackets = _brackets(file)
    if next(brackets, (0, b""))[1] != b"{":
        return []
    for _, (offset, bracket) in zip(range(_MOST_FIELDS), brackets, strict=False):
        if bracket in b"]}":
            break
        if bracket == b"[" and _MESSAGES_KEY.search(Span(max(0, offset - _MOST_SPACE), offset).read(file)):
            return _objects(file, brackets, offset + 1)
        _skip_value(brackets)
    return []


def _objects(file: IO[bytes], brackets: Iterator[tuple[int, bytes]], position: int) -> list[Span]:
    found: list[Span] = []
    for offset, bracket in brackets:
        gap = Span(position, offset)
        separator = b"," if found and bracket == b"{" else b""
        if bracket not in b"{]" or len(gap) > _MOST_SPACE or gap.read(file).strip() != separator:
            raise InvalidInput(gettext("The messages must be a list of objects."), field="messages")
        if bracket == b"]":
            return found
        if len(found) == MOST_MESSAGES:
            message = gettext("There are more than {limit} messages. Post only the newest.")
            raise InvalidInput(message.format(limit=MOST_MESSAGES), field="messages")
        position = _skip_value(brackets)
        found.append(Span(offset, position))
    return []  # the body was cut short, which the parser will report


def _skip_value(brackets: Iterator[tuple[int, bytes]]) -> int:
    """Reads to the end of the list or object that has just been opened, and gives the offset after it."""
    depth = 1
    for offset, bracket in brackets:
        depth += 1 if bracket in b"[{" else -1
        if depth == 0:
            return offset + 1
    return 0


def _brackets(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each bracket that is outside a string, after its offset."""
    unfinished = b""  # the quote of a string that the last piece ended in, and the backslash if that came last
    for start in count(0, PIECE):
        if not (piece := Span(start, start + PIECE).read(file)):
            return
        # With the escapes blanked out, every quote opens or closes a string.
        text = (unfinished + piece).replace(b"\\\\", b"__").replace(b'\\"', b"__")
        origin = start - len(unfinished)
        unfinished = b""
        for match in _NEXT_BRACKET.finditer(text):
            if match[1] == b'"':
                unfinished = b'"\\' if text.endswith(b"\\") else b'"'
                break
            if match[1]:
                yield origin + match.start(1), match[1]
