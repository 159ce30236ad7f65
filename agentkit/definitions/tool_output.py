"""What a tool returns when it has files or sources to give beside its result."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import IO, Any, TypedDict

from django.core.files import File

from agentkit.definitions.lazy_text import Text, is_text
from agentkit.exceptions import shorten
from agentkit.text import clean

FileSource = Path | IO[Any] | File  # type: ignore[type-arg]

MOST_SOURCES = 50
LONGEST_TITLE = 200
LONGEST_ADDRESS = 2000

# A browser drops tabs and line breaks from an address, and takes both "//" and "/\" for the start of a host.
_LINK = re.compile(r"(https?://[^\s/\\]|/(?![/\\]))[^\x00-\x1f\x7f]*", re.IGNORECASE | re.ASCII)


class StoredSource(TypedDict):
    title: str
    address: str  # as the tool gave it
    url: str | None  # the same, if it is safe as a link


@dataclass(frozen=True, kw_only=True)
class Source:
    """A page or a document that a result comes from."""

    title: Text
    url: Text = ""


@dataclass(frozen=True)
class ToolOutput:
    """The model reads `result`, and sees the images among the `files`. The owner gets the files and the sources."""

    result: Any = None
    _: KW_ONLY
    files: Sequence[FileSource] = ()
    sources: Sequence[Source] = ()


def stored_form(source: object) -> StoredSource:
    """In the language that is active. Raises ValueError if it is no source."""
    if not (isinstance(source, Source) and is_text(source.title) and is_text(source.url)):
        raise ValueError(f"each source must be a Source whose title and url are text, not {shorten(repr(source))}")
    address = clean(str(source.url)).strip()
    if len(address) > LONGEST_ADDRESS:
        raise ValueError(f"a source's url has {len(address)} characters, and the limit is {LONGEST_ADDRESS}")
    if not (title := str(source.title).strip() or address):
        raise ValueError("a source needs a title or a url")
    url = address if _LINK.fullmatch(address) else None
    return {"title": clean(shorten(title, LONGEST_TITLE)), "address": address, "url": url}
