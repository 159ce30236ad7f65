from typing import Any

from django.utils.translation import gettext
from rest_framework import parsers
from rest_framework.exceptions import APIException, ParseError

from agentkit.conf import settings


class TooLarge(APIException):
    status_code = 413
    default_code = "too_large"


def _refuse_over(limit: int, context: Any, settings_names: str) -> None:
    declared = str(context["request"].META.get("CONTENT_LENGTH") or 0)
    if declared.isdecimal() and int(declared) > limit:
        message = gettext("The request is over {limit} bytes, which follows from {settings_names}.")
        raise TooLarge(message.format(limit=limit, settings_names=settings_names))


def _text_allowance() -> int:
    # An escaped character takes six bytes.
    return 6 * (settings.MAX_INPUT_CHARS + settings.MAX_METADATA_CHARS) + 65536


class JSONParser(parsers.JSONParser):
    strict = True

    def check_size(self, context: Any) -> None:
        _refuse_over(_text_allowance(), context, "MAX_INPUT_CHARS")

    def parse(self, stream: Any, media_type: str | None = None, parser_context: Any = None) -> Any:
        self.check_size(parser_context)
        try:
            return super().parse(stream, media_type, parser_context)
        except RecursionError:
            raise ParseError(gettext("The JSON is nested too deeply.")) from None


class HistoryParser(JSONParser):
    """For chat clients, which post their whole history with its files."""

    def check_size(self, context: Any) -> None:
        _refuse_over(_text_allowance() + 2 * settings.MAX_FILE_BYTES, context, "MAX_INPUT_CHARS and MAX_FILE_BYTES")


class MultiPartParser(parsers.MultiPartParser):
    def parse(self, stream: Any, media_type: str | None = None, parser_context: Any = None) -> Any:
        limit = _text_allowance() + settings.MAX_FILES * settings.MAX_FILE_BYTES
        _refuse_over(limit, parser_context, "MAX_FILES and MAX_FILE_BYTES")
        return super().parse(stream, media_type, parser_context)
