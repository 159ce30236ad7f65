"""What the model is told of a view's response."""

import json
import mimetypes
from email.message import Message
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qs, urlsplit

from django.contrib.auth import REDIRECT_FIELD_NAME
from django.core.files.base import ContentFile

from agentkit.conf import settings
from agentkit.definitions.tool_output import ToolOutput
from agentkit.exceptions import OutcomeUnknown, ToolError
from agentkit.models.tool_execution import LASTING
from agentkit.text import as_text
from agentkit.toolkits.viewsets.inspecting import Operation

_REFUSALS = {
    400: ("invalid_request", "The request was not valid"),
    401: ("permission_denied", "The user may not do this"),
    403: ("permission_denied", "The user may not do this"),
    404: ("not_found", "There is no such thing, as far as the user can see"),
    429: ("throttled", "The user has made too many requests"),
}


def refusal(status: int, details: str = "") -> ToolError:
    code, words = _REFUSALS.get(status, ("refused", "The request was refused"))
    return ToolError(f"{words} (HTTP {status}). {details}".strip(), code=code)


def result_of(response: Any, operation: Operation, effect: str) -> Any:
    """What a client would get. It raises for an error."""
    status = response.status_code
    failure = OutcomeUnknown if effect in LASTING else ToolError
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        raise failure(f"The API failed (HTTP {status}).")
    if _is_sent_to_log_in(response):
        raise refusal(403)
    content = _content_of(response)
    headers = Message()
    for name, value in response.items():
        headers[name] = value
    is_download = headers.get_content_disposition() == "attachment" or headers.get_filename()
    is_json = headers.get_content_type().endswith(("/json", "+json")) and not is_download
    is_text = headers.get_content_maintype() == "text" and not is_download
    is_cut = response.streaming and len(content) > settings.MAX_FILE_BYTES
    # An exception handler may give an error any status.
    if status >= HTTPStatus.BAD_REQUEST or getattr(response, "exception", False):
        if not (content and (is_json or headers.get_content_type() == "text/plain")):
            raise refusal(status)
        raise refusal(status, as_text(json.loads(content) if is_json and not is_cut else _text(response, content)))
    if not (content or is_download):
        return {"status": status} | ({"location": response["Location"]} if "Location" in response else {})
    if is_text and not is_json:
        return _text(response, content)
    if is_json:
        try:
            return json.loads(content)
        except ValueError:
            if not is_cut:
                raise
            limit = settings.MAX_FILE_BYTES
            raise failure(f"The API's answer (HTTP {status}) has more than {limit} bytes (MAX_FILE_BYTES).") from None
    extension = mimetypes.guess_extension(headers.get_content_type()) or ""
    name = headers.get_filename() or f"{operation.subject}{extension}"
    return ToolOutput("The API answered with a file.", files=[ContentFile(content, name=name)])


def _is_sent_to_log_in(response: Any) -> bool:
    """That is how Django's own decorators refuse."""
    query = parse_qs(urlsplit(response.get("Location", "")).query)
    return bool(response.status_code == HTTPStatus.FOUND and REDIRECT_FIELD_NAME in query)


def _text(response: Any, content: bytes) -> str:
    return content.decode(response.charset, "replace")


def _content_of(response: Any) -> bytes:
    """A stream is read no further than a file may go."""
    if not response.streaming:
        return bytes(response.render().content if hasattr(response, "render") else response.content)
    content = bytearray()
    try:
        for chunk in response:
            content += chunk
            if len(content) > settings.MAX_FILE_BYTES:
                break
    finally:
        # Not the response itself: closing that tells Django that a request has ended, and it closes our connection.
        if file := getattr(response, "file_to_stream", None):
            file.close()
    return bytes(content)
