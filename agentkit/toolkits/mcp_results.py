"""What the model reads of an MCP tool's result."""

import base64
import json
from typing import Any

from django.core.files.base import ContentFile

from agentkit.conf import settings
from agentkit.definitions.tool_output import ToolOutput
from agentkit.exceptions import ToolError
from agentkit.formats import signatures
from agentkit.text import dumps


def result_of(result: Any) -> Any:
    """Text with any images or, if there is only structured content, that. Raises ToolError for an error."""
    files: list[ContentFile[bytes]] = []
    parts = []
    for part in result.content:
        has_room = not result.is_error and len(files) < settings.MAX_FILES
        if has_room and (image := _image_in(part, number=len(files) + 1)):
            files.append(image)
            parts.append(f"[The image {image.name}]")
        elif text := _text_of(part):
            parts.append(text)
    structured = result.structured_content
    if not (parts or result.is_error):
        return structured
    if structured not in (None, {}) and not _is_told_by(result.content, structured):
        parts.append(dumps(structured))
    if result.is_error:
        raise ToolError("\n".join(parts) or "The tool failed.")
    return ToolOutput("\n".join(parts), files=files) if files else "\n".join(parts)


def _image_in(part: Any, number: int) -> "ContentFile[bytes] | None":
    """By its bytes, whatever type the server states."""
    encoded = part.data if part.type == "image" else getattr(getattr(part, "resource", None), "blob", "")
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return None
    kind, _, extension = (signatures.media_type_of(data) or "").partition("/")
    if kind != "image" or len(data) > settings.MAX_FILE_BYTES:
        return None
    return ContentFile(data, name=f"image-{number}.{extension}")


def _text_of(part: Any) -> str:
    if part.type == "text":
        return str(part.text)
    if part.type == "resource_link":
        about = {"uri": part.uri, "name": part.title or part.name, "type": part.mime_type, "about": part.description}
        return f"[A link to a resource: {dumps({key: str(value) for key, value in about.items() if value})}]"
    if part.type != "resource":
        return f"[{part.type} content, not shown]"
    resource = part.resource
    if hasattr(resource, "text"):
        return f"[The resource {resource.uri}:]\n{resource.text}"
    return f"[The resource {resource.uri}, which is {resource.mime_type or 'binary'} content, not shown]"


def _is_told_by(content: list[Any], structured: Any) -> bool:
    """Servers send structured content as text too. The Python SDK wraps a value that is no object as "result"."""
    texts = [part.text for part in content if part.type == "text"]
    values = list(map(_parsed, texts))
    if structured in values:
        return True
    if not (isinstance(structured, dict) and structured.keys() == {"result"}):
        return False
    return structured["result"] in (*texts, *values, texts, values)  # each item of a list is a part of its own


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
