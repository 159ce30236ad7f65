"""The text and the files of a user's message, in each form that chat clients give them."""

import binascii
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from django.core.files.base import ContentFile
from django.utils.translation import gettext

from agentkit.api import edits
from agentkit.conf import settings
from agentkit.exceptions import InvalidInput
from agentkit.models import Attachment

MOST_PARTS = 1000

Part = dict[str, Any]
File: TypeAlias = "ContentFile[Any]"
Files = list[File]


@dataclass
class _PostedFile:
    form: str  # "url" in the AI SDK, "source" in AG-UI, and "binary" in AG-UI before 1.0
    name: str
    encoded: str  # or its link, if it is `kept`
    kept: Attachment | None = None

    def is_same_file_as(self, other: "_PostedFile") -> bool:
        """Whether these are one AG-UI file, given in both forms so that any server can read it."""
        if "url" in (self.form, other.form) or self.encoded != other.encoded:
            return False
        # The 1.0 client turns the older form into the newer, and then keeps both if only one has a name.
        return self.form != other.form or bool(self.name) != bool(other.name)


def parse(parts: object, may_keep: Sequence[Attachment] = ()) -> tuple[str, Files]:
    """An edit may keep these files by their links, as a loaded history has them."""
    if isinstance(parts, str):
        return parts, []
    if not (isinstance(parts, list) and all(isinstance(part, dict) for part in parts)):
        raise _refusal(gettext("The user's message has no content."))
    if len(parts) > MOST_PARTS:
        raise _refusal(gettext("The user's message has more than {limit} parts.").format(limit=MOST_PARTS))
    texts: list[str] = []
    files: list[_PostedFile] = []
    for part in parts:
        kind = _text_in(part, "type")
        if kind == "text":
            texts.append(_parse_text(part))
        elif kind in ("audio", "video"):
            raise _refusal(gettext("The user's message has {kind}, which an agent can't take.").format(kind=kind))
        elif kind in ("file", "binary", "image", "document") or "url" in part or "source" in part:
            _add(files, _parse_file(part, may_keep))
        elif kind != "step-start" and not kind.startswith("data-"):  # the AI SDK shows these to no model either
            message = gettext("The user's message has a part of type {kind!r}. Only text and files can be sent.")
            raise _refusal(message.format(kind=kind[:100]))
    return "\n".join(texts), list(map(_decode, files))


def _parse_text(part: Part) -> str:
    text = part.get("text")
    if not isinstance(text, str):
        raise _refusal(gettext("A text part of the user's message needs a string as its text."))
    return text


def _parse_file(part: Part, may_keep: Sequence[Attachment]) -> _PostedFile:
    name = (_text_in(part, "filename") or _text_in(part.get("metadata"), "filename"))[-255:]
    source = part.get("source")
    form = "binary" if part.get("type") == "binary" else "source" if source else "url"
    in_source = _text_in(source, "value")
    data = in_source if _text_in(source, "type") == "data" else _text_in(part, "data")
    for url in (data, _text_in(part, "url"), in_source):
        if url.startswith("data:"):
            _, is_base64, data = url.partition(";base64,")
            if is_base64 and not data:
                raise _refusal(gettext("{name!r} is empty.").format(name=name or "file"))
            break
    if data:
        return _PostedFile(form, name, data)
    link = _text_in(part, "url") or in_source
    if kept := next((each for each in may_keep if link.endswith(f"/attachments/{each.pk}/")), None):
        return _PostedFile(form, name, link, kept)
    raise _not_inline(name)


def _add(files: list[_PostedFile], file: _PostedFile) -> None:
    if original := next(filter(file.is_same_file_as, files), None):
        original.name = original.name or file.name
    elif len(files) < settings.MAX_FILES:  # counted before any is decoded
        files.append(file)
    else:
        message = gettext("A turn takes at most {limit} files (MAX_FILES).")
        raise InvalidInput(message.format(limit=settings.MAX_FILES), field="files")


def _decode(file: _PostedFile) -> File:
    if file.kept:
        return edits.copy_of(file.kept)
    unwrapped = file.encoded.replace("\r", "").replace("\n", "")
    try:
        return ContentFile(binascii.a2b_base64(unwrapped, strict_mode=True), name=file.name or "file")
    except ValueError:
        raise _not_inline(file.name) from None


def _text_in(part: object, key: str) -> str:
    value = part.get(key) if isinstance(part, dict) else None
    return value if isinstance(value, str) else ""


def _not_inline(name: str) -> InvalidInput:
    message = gettext("{name!r} must be sent inline, in base64. No URL is ever fetched.")
    return _refusal(message.format(name=name or "file"))


def _refusal(message: str) -> InvalidInput:
    return InvalidInput(message, field="messages")
