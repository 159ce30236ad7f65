"""Office files, which are zip archives of XML. Word's and Excel's are read as text, with the extra `documents`."""

from collections.abc import Generator
from contextlib import closing
from io import BytesIO, StringIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from django.utils.translation import gettext

from agentkit.conf import settings
from agentkit.formats.errors import Unreadable, missing_extra
from agentkit.text import clean

DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

# What the model is told beside the text.
NOTES = {
    DOCX: "The text of a Word document, with tracked changes accepted. Pictures and most formatting are left out.",
    XLSX: "The cells of an Excel workbook, each sheet as CSV. Pictures, charts, comments and formatting are left out.",
}

MAX_PARTS = 10_000
# Time and memory go with the number of XML tags, and 50 MB can hold over ten million.
MAX_TAGS = 2_000_000

_ZIP = b"PK\x03\x04"
# The container of .doc, .xls and .ppt, and of any Office file that has a password.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"


def media_type_of(data: bytes) -> str | None:
    """DOCX or XLSX, or None if it is no office file. Raises Unreadable for the other kinds."""
    if data.startswith(_COMPOUND_FILE):
        message = gettext(
            "It is in an old Office format, such as .doc or .xls, or has a password. "
            "Save it as .docx, .xlsx or PDF, with no password."
        )
        raise Unreadable(message)
    if not data.startswith(_ZIP):
        return None
    try:
        with ZipFile(BytesIO(data)) as archive:
            names = set(archive.namelist())
    except Exception as error:
        if b"word/" in data or b"xl/" in data:
            raise Unreadable(gettext("It is an office file that is damaged or cut short.")) from error
        return None
    folders = {name.partition("/")[0] for name in names if "/" in name}
    if "ppt" in folders or names & {"xl/workbook.bin", "content.xml"}:
        message = gettext("It is a PowerPoint, OpenDocument or .xlsb file. Save it as .docx, .xlsx or PDF.")
        raise Unreadable(message)
    if "word" in folders:
        return DOCX
    return XLSX if "xl" in folders else None


def text_of(data: bytes, media_type: str) -> str:
    """It stops reading once the text is longer than MAX_INPUT_CHARS."""
    text = StringIO()
    try:
        with closing(_pieces(data, media_type)) as pieces:
            for piece in pieces:
                text.write(piece)
                if text.tell() > settings.MAX_INPUT_CHARS:
                    break
    except ImportError:
        raise missing_extra(gettext("a .docx file") if media_type == DOCX else gettext("an .xlsx file")) from None
    except Unreadable:
        raise
    except Exception as error:  # the libraries raise whatever a missing part or a bad value leads to
        message = gettext("It is damaged, or is not an ordinary .docx or .xlsx file. Open it and save it again.")
        raise Unreadable(message) from error
    if not text.getvalue().strip():
        raise Unreadable(gettext("It has no text."))
    return clean(text.getvalue())


def _pieces(data: bytes, media_type: str) -> Generator[str]:
    if media_type == DOCX:
        from agentkit.formats.word import read
    else:
        from agentkit.formats.excel import read
    yield from read(_unpacked(data))


def _unpacked(data: bytes) -> BytesIO:
    """A copy of the archive without compression, so that no library can expand it further than we did."""
    copy = BytesIO()
    tags_left = MAX_TAGS
    with ZipFile(BytesIO(data)) as archive, ZipFile(copy, "w") as unpacked:
        parts = {part.filename: part for part in archive.infolist()}
        if sum(part.file_size for part in parts.values()) > settings.MAX_EXPANDED_BYTES:
            message = gettext("It expands to over {limit} bytes (MAX_EXPANDED_BYTES). Send a part of it.")
            raise Unreadable(message.format(limit=settings.MAX_EXPANDED_BYTES))
        if len(parts) > MAX_PARTS:
            raise Unreadable(gettext("Its archive holds over {limit} files.").format(limit=MAX_PARTS))
        for name, part in parts.items():
            if part.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise ValueError("Office uses no other compression, and zipfile can't limit what one expands to.")
            with archive.open(part) as file:
                content = file.read(part.file_size)  # with no size, zipfile would expand whatever is really there
            tags_left -= content.count(b"<")
            if tags_left < 0:
                message = gettext("It has over {limit} XML tags. Send a part of it.")
                raise Unreadable(message.format(limit=MAX_TAGS))
            unpacked.writestr(name, content)
    return copy
