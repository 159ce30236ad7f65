"""Reading the files and sources of a `ToolOutput`."""

import mimetypes
from contextlib import suppress
from typing import Any

from agentkit.conf import settings
from agentkit.definitions import tool_output
from agentkit.definitions.tool_output import FileSource, ToolOutput
from agentkit.engine import file_sources
from agentkit.engine.tools import results
from agentkit.engine.transitions.executions import Result, Status
from agentkit.engine.transitions.outputs import ANY_BYTES, OutputFile
from agentkit.formats import images, office, signatures
from agentkit.formats.errors import Unreadable

# Python's own table, so that a type doesn't depend on the machine. It lacks these.
_TYPES = {".docx": office.DOCX, ".xlsx": office.XLSX, ".ics": "text/calendar", ".md": "text/markdown"}


def read(output: ToolOutput, seconds: float | None) -> Result:
    """Its files are closed afterwards, as those of a response are."""
    try:
        sources = _checked(output.sources, "sources", tool_output.MOST_SOURCES)
        files = _checked(output.files, "files", settings.MAX_FILES)
        value = results.read(output.result, seconds)
        return Result(
            Status.COMPLETED, value, files=list(map(_read, files)), sources=list(map(tool_output.stored_form, sources))
        )
    finally:
        for file in output.files if isinstance(output.files, list | tuple) else ():
            if hasattr(file, "close"):
                file.close()


def _checked(items: object, name: str, most: int) -> list[Any]:
    if not isinstance(items, list | tuple):
        raise ValueError(f"its {name} must be a list, not {type(items).__name__}")
    if len(items) > most:
        raise ValueError(f"it has {len(items)} {name}, and the limit is {most}")
    return list(items)


def _read(source: FileSource) -> OutputFile:
    name, data = file_sources.read(source)
    media_type = signatures.media_type_of(data) or _media_type_by_name(name)
    if media_type in signatures.MEDIA_TYPES and media_type.startswith("image/"):
        with suppress(Unreadable):  # then only the owner gets it
            fitted, fitted_type = images.fit(data, media_type)
            return OutputFile(name, media_type, data, {"media_type": fitted_type, "size": len(fitted)})
    return OutputFile(name, media_type, data)


def _media_type_by_name(name: str) -> str:
    """Never one that its bytes would have shown."""
    suffix = f".{name.rpartition('.')[2].lower()}"
    guess = _TYPES.get(suffix) or mimetypes.MimeTypes().types_map[True].get(suffix)
    return guess if guess and guess not in signatures.MEDIA_TYPES else ANY_BYTES
