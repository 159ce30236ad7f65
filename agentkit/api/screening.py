"""Checking what surrounds a request's body, before any of it can reach a query, even an authenticator's."""

import codecs
import re
from typing import Any

from django.core.exceptions import TooManyFieldsSent
from django.utils.translation import gettext
from rest_framework.exceptions import NotFound, ParseError

from agentkit.exceptions import InvalidInput
from agentkit.text import clean

LONGEST_QUERY = 16_384

# Python also has codecs that decompress, take quadratic time or give lone surrogates, and Django accepts them all.
_CHARSETS = re.compile(r"utf-(8|16|32)(-.+)?|ascii|iso8859-\d+|cp\d+|koi8-.|gb.+|big5.*|euc_.+|shift_jis.*")


def screen(request: Any) -> None:
    if not _is_storable(request.path):
        raise NotFound
    for name, value in request.headers.items():
        _check_text(name, value)
    if request.encoding and not _CHARSETS.fullmatch(codecs.lookup(request.encoding).name):
        raise ParseError(gettext("The charset {name!r} is not supported. Use UTF-8.").format(name=request.encoding))
    for name, values in _query_of(request).lists():
        _check_text(name, *values)


def _query_of(request: Any) -> Any:
    if len(request.META.get("QUERY_STRING", "")) > LONGEST_QUERY:
        raise InvalidInput(gettext("The query string is over {limit} characters.").format(limit=LONGEST_QUERY))
    try:
        return request.query_params
    except TooManyFieldsSent as error:
        raise InvalidInput(str(error)) from None


def _check_text(name: str, *values: object) -> None:
    if not all(_is_storable(str(each)) for each in (name, *values)):
        raise InvalidInput(gettext("Null characters and lone surrogates are not allowed."), field=name)


def _is_storable(text: str) -> bool:
    return clean(text) == text
