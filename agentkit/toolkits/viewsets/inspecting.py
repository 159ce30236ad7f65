"""What an action takes, as drf-spectacular sees it. The project need not use that package itself."""

import inspect
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ComponentRegistry, build_mock_request
from rest_framework import serializers

from agentkit.text import jsonable
from agentkit.toolkits.viewsets.routes import Action

_OF_ROUTERS = {
    "list": "List {many}.",
    "retrieve": "Get one {one}.",
    "create": "Create one {one}.",
    "update": "Replace one {one}.",
    "partial_update": "Change some fields of one {one}.",
    "destroy": "Delete one {one}.",
}


@dataclass(frozen=True)
class Operation:
    action: Action
    model: Any
    subject: str  # the start of the tool's name
    description: str
    parameters: list[dict[str, Any]]  # as in OpenAPI
    body: dict[str, Any] | None  # its schema
    components: dict[str, Any]  # the schemas that those refer to
    why_no_serializer: str  # empty unless it should have a body, and the view gave no serializer
    is_body_a_guess: bool  # an extra action may not use its viewset's serializer at all


class _ForRequests:
    """Laid over a view's own inspector."""

    has_no_serializer = False

    def is_excluded(self) -> bool:
        return False

    def get_auth(self) -> list[Any]:
        return []

    def _get_response_bodies(self, direction: str = "response") -> dict[str, Any]:
        return {}

    def _get_format_parameters(self) -> list[Any]:
        return []

    def _get_serializer(self) -> Any:
        serializer = super()._get_serializer()  # type: ignore[misc]
        self.has_no_serializer = serializer is None
        return serializer

    def _map_serializer_field(self, field: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(field, serializers.FileField) and not field.read_only:
            return {"type": "string", "format": "binary"}  # which it is by default only under one of its settings
        return super()._map_serializer_field(field, *args, **kwargs)  # type: ignore[misc]


@cache
def operation_of(action: Action) -> Operation:
    route = action.own_route
    path = "/" + "".join(f"{{{name}}}/" for name in route.names)
    view = route.view.cls(**route.view.initkwargs)
    view.action_map = {action.method: action.name}
    view.args = ()
    view.kwargs = {}
    view.format_kwarg = None
    view.swagger_fake_view = True  # by which a view knows that this is no real request
    view.request = build_mock_request(action.method, "/", view, None)  # type: ignore[no-untyped-call]
    view.request.authenticators = ()
    if model := _model_of(view):
        view.queryset = QuerySet(model).none()  # without it the filters of most views would be left out

    inspector = _inspector_for(action, view)
    registry = ComponentRegistry()
    with GENERATOR_STATS.silence():
        described = inspector.get_operation(path, route.text, "", action.method, registry)
        inspector.has_no_serializer = False
        has_body = action.method in ("post", "put", "patch")
        takes = inspector.get_request_serializer() if has_body else None
    bodies = described.get("requestBody", {}).get("content", {})
    body: dict[str, Any] = bodies.get("application/json") or next(iter(bodies.values()), {})
    is_extra = action.name not in _OF_ROUTERS
    subject = model._meta.model_name if model else action.viewset.__name__.removesuffix("ViewSet").lower()
    return Operation(
        action=action,
        model=model,
        subject=subject,
        description=_description(action, model, subject, described),
        parameters=jsonable(described.get("parameters", [])),
        body=jsonable(body.get("schema")),
        components=jsonable(registry.build({}).get("schemas", {})),
        why_no_serializer=_failure_of_serializer(view) if inspector.has_no_serializer and not is_extra else "",
        is_body_a_guess=is_extra and type(takes) is getattr(action.viewset, "serializer_class", None),
    )


def _failure_of_serializer(view: Any) -> str:
    """drf-spectacular keeps the exception to itself."""
    try:
        view.get_serializer()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "it names none"


def _model_of(view: Any) -> Any:
    """`get_queryset` comes last, since it may need a user or a database, and there is neither yet."""
    declared = [getattr(view, name, None) for name in ("serializer_class", "filterset_class")]
    for holder in (getattr(view, "queryset", None), *(getattr(each, "Meta", None) for each in declared)):
        if model := getattr(holder, "model", None):
            return model
    with suppress(Exception):
        return view.get_serializer_class().Meta.model
    with suppress(Exception):
        return view.get_queryset().model
    return None


def _inspector_for(action: Action, view: Any) -> Any:
    """With whatever `@extend_schema` has said."""
    declared = getattr(getattr(view, action.name), "kwargs", {}).get("schema") or action.viewset.schema
    kind = declared if inspect.isclass(declared) else type(declared)
    bases: tuple[type, ...] = (kind,)
    if not issubclass(kind, AutoSchema):
        # The project has another DEFAULT_SCHEMA_CLASS, on which that decorator has built. Ours goes in between.
        other = next(each for each in kind.__mro__ if not each.__module__.startswith("drf_spectacular."))
        bases = (AutoSchema,) if other is kind else (kind, AutoSchema, other)
    inspector = type("Inspector", (_ForRequests, *bases), {})()
    view.schema = inspector
    inspector.view = view
    return inspector


def _description(action: Action, model: Any, subject: str, described: dict[str, Any]) -> str:
    one, many = (model._meta.verbose_name, model._meta.verbose_name_plural) if model else (subject, subject)
    plain = _OF_ROUTERS.get(action.name, re.sub("_+", " ", action.name).strip().capitalize() + " ({one}).")
    parts = [described.get("summary") or plain.format(one=one, many=many), described.get("description")]
    return "\n\n".join(str(part) for part in parts if part)
