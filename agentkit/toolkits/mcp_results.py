"""What the model reads of an MCP tool's result."""

import json
from typing import Any

from agentkit.exceptions import ToolError
from agentkit.text import dumps


def result_of(result: Any) -> Any:
    """Text or, if there is only structured content, that. Raises ToolError if the result is an error."""
    parts = [text for part in result.content if (text := _text_of(part))]
    structured = result.structured_content
    if not (parts or result.is_error):
        return structured
    if structured not in (None, {}) and not _is_told_by(result.content, structured):
        parts.append(dumps(structured))
    if result.is_error:
        raise ToolError("\n".join(parts) or "The tool failed.")
    return "\n".join(parts)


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
