import re
from typing import Any
from urllib.parse import unquote_to_bytes

from django.conf import settings as django_settings
from django.http import QueryDict
from django.utils.translation import gettext
from rest_framework import parsers
from rest_framework.exceptions import APIException, ParseError
from rest_framework.utils import json

from agentkit.api import density
from agentkit.conf import Defaults, settings

# Each ends before a percent sign, so that no escape is cut.
_FORM_PIECE = re.compile(rb".{1,4096}[^%]*", re.DOTALL)


class TooLarge(APIException):
    status_code = 413
    default_code = "too_large"


def declared_size(context: Any) -> int:
    declared = str(context["request"].META.get("CONTENT_LENGTH") or 0)
    return int(declared) if declared.isdecimal() else 0


def _refuse_over(limit: int, context: Any, settings_names: str) -> None:
    if declared_size(context) > limit:
        message = gettext("The request is over {limit} bytes, which follows from {settings_names}.")
        raise TooLarge(message.format(limit=limit, settings_names=settings_names))


def text_allowance() -> int:
    # An escaped character takes six bytes.
    return 6 * (settings.MAX_INPUT_CHARS + settings.MAX_METADATA_CHARS) + 65536


def malformed(error: ValueError) -> ParseError:
    return ParseError(gettext("JSON parse error - {error}").format(error=error))


def parse_json(body: bytes, encoding: str, *, extra_room: int = 0) -> Any:
    """Refuses a body whose values would take over twice its size, beyond a floor and `extra_room` bytes."""
    # The floor lets the densest metadata through.
    floor = 64 * max(settings.MAX_METADATA_CHARS, Defaults.MAX_METADATA_CHARS)
    try:
        text = body.decode(encoding)
        if not density.fits(text, floor + extra_room + 2 * len(body)):
            raise TooLarge(gettext("The JSON has too many values for its size. Send fewer, or send them as text."))
        return json.loads(text)
    except ValueError as error:
        raise malformed(error) from None


class JSONParser(parsers.JSONParser):
    def parse(self, stream: Any, media_type: str | None = None, parser_context: Any = None) -> Any:
        _refuse_over(text_allowance(), parser_context, "MAX_INPUT_CHARS")
        return parse_json(stream.read(), parser_context["encoding"])


class FormParser(parsers.FormParser):
    """Python's own decoding of a long value can take over 50 times its size, so this does it in pieces."""

    def parse(self, stream: Any, media_type: str | None = None, parser_context: Any = None) -> Any:
        # An escaped character takes up to twice as much as in JSON.
        _refuse_over(2 * text_allowance(), parser_context, "MAX_INPUT_CHARS")
        body = stream.read()
        limit = django_settings.DATA_UPLOAD_MAX_NUMBER_FIELDS or 1000
        if body.count(b"&") >= limit:
            message = gettext("The form has more than {limit} fields (DATA_UPLOAD_MAX_NUMBER_FIELDS).")
            raise TooLarge(message.format(limit=limit))
        encoding = parser_context["encoding"]
        form = QueryDict(mutable=True, encoding=encoding)
        for pair in filter(None, body.split(b"&")):
            name, _, value = pair.partition(b"=")
            form.appendlist(_unquote(name, encoding), _unquote(value, encoding))
        return form


def _unquote(quoted: bytes, encoding: str) -> str:
    pieces = _FORM_PIECE.finditer(quoted.replace(b"+", b" "))
    return b"".join(unquote_to_bytes(piece[0]) for piece in pieces).decode(encoding, "replace")


class MultiPartParser(parsers.MultiPartParser):
    def parse(self, stream: Any, media_type: str | None = None, parser_context: Any = None) -> Any:
        limit = text_allowance() + settings.MAX_FILES * settings.MAX_FILE_BYTES
        _refuse_over(limit, parser_context, "MAX_FILES and MAX_FILE_BYTES")
        return super().parse(stream, media_type, parser_context)
