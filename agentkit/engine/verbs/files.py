"""Files sent with a turn. What a file is comes from its bytes, never from its name or its declared type."""

import hashlib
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
from agentkit.formats import code_pages, images, office
from agentkit.formats.errors import Unreadable
from agentkit.models import Attachment
from agentkit.text import clean

Source = Path | IO[Any] | File  # type: ignore[type-arg]

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    images.HEIC: rb"\x00\x00..ftyp(hei[cxms]|hev[cx]|mif1|msf1)",
    "application/pdf": rb"(\xef\xbb\xbf)?\s{0,64}%PDF-",
}
_TEXT = "text/plain"
MEDIA_TYPES = [*_SIGNATURES, _TEXT, office.DOCX, office.XLSX]


@dataclass(frozen=True)
class Content:
    data: bytes
    media_type: str


@dataclass(frozen=True)
class Upload:
    name: str
    original: Content
    for_model: Content
    assumed_encoding: str = ""

    def digest(self) -> str:
        """A text file's is of its text, as in the digests that are already stored, so a repeat is still known."""
        content = self.for_model if self.original.media_type == _TEXT else self.original
        return hashlib.sha256(content.data).hexdigest()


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
    try:
        data = source.read(settings.MAX_FILE_BYTES + 1)
    except UnicodeDecodeError as error:
        message = gettext('{name!r} was opened as text, in the wrong encoding. Open it with the mode "rb".')
        raise InvalidInput(message.format(name=name), field="files") from error
    data = clean(data).encode() if isinstance(data, str) else data
    if not data:
        raise InvalidInput(gettext("{name!r} is empty.").format(name=name), field="files")
    if len(data) > settings.MAX_FILE_BYTES:
        message = gettext("{name!r} is over {limit} bytes (MAX_FILE_BYTES).")
        raise InvalidInput(message.format(name=name, limit=settings.MAX_FILE_BYTES), field="files")
    try:
        return _convert(name, data)
    except Unreadable as error:
        message = gettext("{name!r} can't be read. {reason}")
        raise InvalidInput(message.format(name=name, reason=error), field="files") from error


def _convert(name: str, data: bytes) -> Upload:
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            original = Content(data, media_type)
            is_image = media_type.startswith("image/")
            return Upload(name, original, Content(*images.fit(data, media_type)) if is_image else original)
    if office_type := office.media_type_of(data):
        return Upload(name, Content(data, office_type), _text(name, office.text_of(data, office_type)))
    if decoded := code_pages.decode(data):
        return Upload(name, Content(data, _TEXT), _text(name, decoded.text), decoded.assumed_encoding)
    message = gettext("{name!r} is not a PNG, JPEG, GIF, WebP, HEIC, PDF, .docx, .xlsx or text file.")
    raise InvalidInput(message.format(name=name), field="files")


def _text(name: str, text: str) -> Content:
    if len(text) > settings.MAX_INPUT_CHARS:
        message = gettext("{name!r} is over {limit} characters (MAX_INPUT_CHARS).")
        raise InvalidInput(message.format(name=name, limit=settings.MAX_INPUT_CHARS), field="files")
    return Content(text.encode(), _TEXT)


@contextmanager
def stored(uploads: Sequence[Upload]) -> Iterator[list[Attachment]]:
    """Save files before any lock is taken, and remove those that then get no row."""
    attachments: list[Attachment] = []
    committed = False
    try:
        for position, upload in enumerate(uploads):
            attachment = Attachment(
                position=position,
                name=upload.name,
                media_type=upload.for_model.media_type,
                size=len(upload.for_model.data),
                path=_save(upload.for_model),
                assumed_encoding=upload.assumed_encoding or None,
            )
            attachments.append(attachment)  # now, so that it is removed if the original can't be saved
            if upload.original != upload.for_model:
                attachment.original_media_type = upload.original.media_type
                attachment.original_size = len(upload.original.data)
                attachment.original_path = _save(upload.original)
        yield attachments
        committed = True
    finally:
        for attachment in attachments:
            if not committed or attachment._state.adding:
                attachment.delete_from_storage()


def _save(content: Content) -> str:
    return Attachment.storage().save(f"agentkit/{secrets.token_hex(24)}", ContentFile(content.data))
