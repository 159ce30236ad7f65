"""Files sent with a turn. What a file is comes from its bytes, never from its name or its declared type."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from django.core.files.base import ContentFile
from django.utils.translation import gettext

from agentkit.conf import settings
from agentkit.definitions.tool_output import FileSource
from agentkit.engine import file_sources
from agentkit.exceptions import InvalidInput
from agentkit.formats import code_pages, images, office, signatures
from agentkit.formats.errors import Unreadable
from agentkit.models import Attachment

_TEXT = "text/plain"
MEDIA_TYPES = [*signatures.MEDIA_TYPES, _TEXT, office.DOCX, office.XLSX]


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


def read(sources: Sequence[FileSource]) -> list[Upload]:
    if not isinstance(sources, list | tuple):
        raise InvalidInput(gettext("The files must be a list."), field="files")
    if len(sources) > settings.MAX_FILES:
        message = gettext("A turn takes at most {limit} files (MAX_FILES).")
        raise InvalidInput(message.format(limit=settings.MAX_FILES), field="files")
    return list(map(_read, sources))


def _read(source: FileSource) -> Upload:
    name, data = file_sources.read(source)
    if not data:
        raise InvalidInput(gettext("{name!r} is empty.").format(name=name), field="files")
    try:
        return _convert(name, data)
    except Unreadable as error:
        message = gettext("{name!r} can't be read. {reason}")
        raise InvalidInput(message.format(name=name, reason=error), field="files") from error


def _convert(name: str, data: bytes) -> Upload:
    if media_type := signatures.media_type_of(data):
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
    return Attachment.storage().save(Attachment.new_path(), ContentFile(content.data))
