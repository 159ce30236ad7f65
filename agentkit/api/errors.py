"""The response to every error. Many quote the request, so all are made short and encodable here."""

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import (
    ObjectDoesNotExist,
    PermissionDenied,
    RequestDataTooBig,
    TooManyFieldsSent,
    TooManyFilesSent,
)
from django.http import Http404
from rest_framework import exceptions as drf
from rest_framework.response import Response

from agentkit import exceptions
from agentkit.api.parsers import TooLarge
from agentkit.exceptions import shorten
from agentkit.text import clean

MOST_MESSAGES = 20
LONGEST_MESSAGE = 500
LONGEST_KEY = 100

_STATUSES = {
    exceptions.NotAllowed: 403,
    exceptions.Conflict: 409,
    exceptions.IdempotencyMismatch: 422,
    exceptions.LimitExceeded: 429,
}


def respond_to(error: Exception, context: Any) -> Response | None:
    if isinstance(error, Http404 | ObjectDoesNotExist):
        error = drf.NotFound()
    elif isinstance(error, PermissionDenied):
        error = drf.PermissionDenied()
    elif isinstance(error, RequestDataTooBig | TooManyFieldsSent | TooManyFilesSent):
        error = TooLarge(str(error))

    if isinstance(error, exceptions.InvalidInput):
        return _response({error.field: [str(error)]}, 400)
    if isinstance(error, drf.ValidationError):
        return _response(error.detail, 400)
    if isinstance(error, drf.APIException):
        headers = {"WWW-Authenticate": getattr(error, "auth_header", None), "Retry-After": getattr(error, "wait", None)}
        body = {"code": getattr(error.detail, "code", None) or error.default_code, "detail": error.detail}
        return _response(body, error.status_code, {name: str(value) for name, value in headers.items() if value})
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return _response({"code": error.code, "detail": str(error)}, status)
    return None


def _response(body: Any, status: int, headers: dict[str, str] | None = None) -> Response:
    room = MOST_MESSAGES

    def abridged(part: Any) -> Any:
        nonlocal room
        if isinstance(part, Mapping):
            return {clean(shorten(key, LONGEST_KEY)): abridged(each) for key, each in part.items() if room > 0}
        if isinstance(part, list):
            return [abridged(each) for each in part if room > 0]
        room -= 1
        return clean(shorten(part, LONGEST_MESSAGE))

    return Response(abridged(body), status, headers=headers)
