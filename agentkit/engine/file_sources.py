"""Reading a file that a caller has sent or a tool has returned."""

import os
import re
from contextlib import suppress

from django.utils.translation import gettext

from agentkit.conf import settings
from agentkit.definitions.tool_output import FileSource
from agentkit.exceptions import InvalidInput
from agentkit.text import clean


def read(source: FileSource) -> tuple[str, bytes]:
    """Its name, without any folder, and its bytes."""
    if isinstance(source, os.PathLike):
        with open(source, "rb") as file:
            return read(file)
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
    if len(data) > settings.MAX_FILE_BYTES:
        message = gettext("{name!r} is over {limit} bytes (MAX_FILE_BYTES).")
        raise InvalidInput(message.format(name=name, limit=settings.MAX_FILE_BYTES), field="files")
    return name, data
