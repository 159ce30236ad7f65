"""Files sent with a turn. What a file is comes from its bytes, never from its name or its declared type."""

import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from django.core.files import File
from django.core.files.base import ContentFile
from django.utils.translation import gettext

from agentkit.conf import settings
from agentkit.exceptions import InvalidInput
from agentkit.models import Attachment
from agentkit.text import clean, decode

Source = Path | IO[Any] | File  # type: ignore[type-arg]

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"(\xef\xbb\xbf)?\s{0,64}%PDF-",
}
MEDIA_TYPES = [*_SIGNATURES, "text/plain"]


@dataclass(frozen=True)
class Upload:
    name: str
    media_type: str
    data: bytes


def read(sources: Sequence[Source]) -> list[Upload]:
    if not isinstance(sources, list | tuple):
        raise InvalidInput(gettext("The files must be a list."), field="files")
    if len(sources) > settings.MAX_FILES:
        message = gettext("A turn takes at most {limit} files (MAX_FILES).")
        raise InvalidInput(message.format(limit=settings.MAX_FILES), field="files")
    return list(map(_read, sources))


def _read(source: Source) -> Upload:
    if isinstance(source, os.PathLike):
        with open(source, "rb") as file:
            return _read(file)
    if not hasattr(source, "read"):
        message = gettext("A file must be a Path or an open file. Strings and URLs are never opened.")
        raise InvalidInput(message, field="files")
    name = re.split(r"[/\\]", clean(str(getattr(source, "name", None) or "file")))[-1][-255:]
    with suppress(AttributeError, OSError):
        source.seek(0)
    data = source.read(settings.MAX_FILE_BYTES + 1)
    data = clean(data).encode() if isinstance(data, str) else data
    if not data:
        raise InvalidInput(gettext("{name!r} is empty.").format(name=name), field="files")
    if len(data) > settings.MAX_FILE_BYTES:
        message = gettext("{name!r} is over {limit} bytes (MAX_FILE_BYTES).")
        raise InvalidInput(message.format(name=name, limit=settings.MAX_FILE_BYTES), field="files")
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return Upload(name, media_type, data)
    text = decode(data)
    if text is None:
        message = gettext("{name!r} is not a PNG, JPEG, GIF, WebP, PDF or text file.")
        raise InvalidInput(message.format(name=name), field="files")
    if len(text) > settings.MAX_INPUT_CHARS:
        message = gettext("{name!r} is over {limit} characters (MAX_INPUT_CHARS).")
        raise InvalidInput(message.format(name=name, limit=settings.MAX_INPUT_CHARS), field="files")
    return Upload(name, "text/plain", text.encode())


@contextmanager
def stored(uploads: Sequence[Upload]) -> Iterator[list[Attachment]]:
    """Save files before any lock is taken, and remove those that then get no row."""
    attachments: list[Attachment] = []
    committed = False
    try:
        for position, upload in enumerate(uploads):
            path = Attachment.storage().save(f"agentkit/{secrets.token_hex(24)}", ContentFile(upload.data))
            fields = {"name": upload.name, "media_type": upload.media_type, "size": len(upload.data)}
            attachments.append(Attachment(position=position, path=path, **fields))
        yield attachments
        committed = True
    finally:
        for attachment in attachments:
            if not committed or attachment._state.adding:
                Attachment.storage().delete(attachment.path)
