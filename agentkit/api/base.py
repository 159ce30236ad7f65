"""What every view shares. Each policy is stated here, so that no default of the project's can open or break it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from django.contrib.auth import get_user_model
from django.db import connections, transaction
from django.utils.functional import cached_property
from django.utils.translation import gettext
from django_filters.rest_framework import DjangoFilterBackend
from rest_framework import exceptions as drf
from rest_framework.generics import GenericAPIView
from rest_framework.metadata import SimpleMetadata
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.permissions import BasePermission
from rest_framework.renderers import JSONRenderer
from rest_framework.response import Response

from agentkit import identity
from agentkit.api import errors, screening
from agentkit.api.access import Access
from agentkit.api.mounting import Mount
from agentkit.api.pagination import NewestFirst
from agentkit.api.parsers import JSONParser

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operation:
    """What a handler takes and gives, for the OpenAPI schema."""

    name: str
    gives: Any = None  # a serializer, or media types
    status: int = 200
    takes: Any = None
    query: Any = None
    header: str = ""
    errors: tuple[int, ...] = ()

    def __call__(self, handler: F) -> F:
        handler.operation = self  # type: ignore[attr-defined]
        return handler


class IsActiveUser(BasePermission):
    def has_permission(self, request: Any, view: Any) -> bool:
        user = request.user
        if user is None or not getattr(user, "is_authenticated", True):
            return False
        if not identity.is_user(user):
            message = gettext(
                "You are signed in as a {kind}, which is not a saved {model}. "
                "The site must use an authentication class that loads the user from its database."
            )
            names = {"kind": user.__class__.__name__, "model": get_user_model()._meta.label}
            raise drf.PermissionDenied(message.format(**names), "not_a_user")
        return identity.is_active(user)


class AlwaysJSON(DefaultContentNegotiation):
    """Errors are JSON even for a client that accepts only an event stream."""

    def select_renderer(self, request: Any, renderers: Any, format_suffix: str | None = None) -> Any:
        return renderers[0], renderers[0].media_type


class View(GenericAPIView[Any]):
    permission_classes = [IsActiveUser]
    renderer_classes = [JSONRenderer]
    parser_classes: Any = [JSONParser]
    content_negotiation_class = AlwaysJSON
    metadata_class = SimpleMetadata
    versioning_class = None
    pagination_class: Any = NewestFirst
    filter_backends = [DjangoFilterBackend]
    # Left out of the project's own schema, whose generator may not understand ours.
    schema = None
    mount = Mount()

    @classmethod
    def as_view(cls, **initkwargs: Any) -> Any:
        view = super().as_view(**initkwargs)
        for alias in connections:
            view = transaction.non_atomic_requests(alias)(view)
        return view

    def dispatch(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        """A handler gets its route's own arguments, and none of the prefix's."""
        self.mount = Mount.of(request)
        return super().dispatch(request, *args[len(self.mount.args) :], **self.mount.for_handler(kwargs))

    def initialize_request(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        """The project's authenticators, throttles and tenant resolver do get the prefix's."""
        self.args = self.mount.args + args
        self.kwargs = kwargs | self.mount.kwargs
        wrapped = super().initialize_request(request, *args, **kwargs)
        if request.resolver_match:
            wrapped.resolver_match = self.mount.for_project(request.resolver_match)
        return wrapped

    @cached_property
    def access(self) -> Access:
        return Access(self.request)

    def initial(self, request: Any, *args: Any, **kwargs: Any) -> None:
        screening.screen(request)
        super().initial(request, *args, **kwargs)
        # Here rather than in the route, so that it gets the API's own 404.
        if not re.fullmatch(r"\w*", kwargs.get("id", ""), re.ASCII):
            raise drf.NotFound

    def options(self, request: Any, *args: Any, **kwargs: Any) -> Response:
        return Response(status=204)

    def valid(self, serializer_class: Any, data: Any, **options: Any) -> dict[str, Any]:
        serializer = serializer_class(data=data, **options)
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)

    def one(self, serializer_class: Any, row: Any, status: int = 200) -> Response:
        return Response(serializer_class(row, context=self.get_serializer_context()).data, status)

    def page(self, serializer_class: Any, rows: Any) -> Response:
        rows = self.paginate_queryset(self.filter_queryset(rows))
        return self.get_paginated_response(
            serializer_class(rows, many=True, context=self.get_serializer_context()).data
        )

    def whole(self, serializer_class: Any, rows: Any) -> Response:
        return Response({"next": None, "previous": None, "results": serializer_class(rows, many=True).data})

    def get_exception_handler(self) -> Any:
        return errors.respond_to
