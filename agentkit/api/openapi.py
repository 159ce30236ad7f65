"""The OpenAPI document, made by drf-spectacular from each handler's `Operation`."""

import inspect
import threading
from collections.abc import Sequence
from typing import Any

from django.urls import URLPattern
from drf_spectacular.contrib.django_filters import DjangoFilterExtension
from drf_spectacular.generators import EndpointEnumerator, SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.settings import SPECTACULAR_DEFAULTS, patched_settings
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse

from agentkit.api.base import Operation
from agentkit.api.responses import RefusalOut

_MEANINGS = {
    204: "There is nothing to send.",
    401: "Not signed in.",
    403: "Not signed in, or not allowed.",
    404: "Not there, or not yours.",
    409: "Its status forbids this.",
    413: "The request is too large.",
    415: "The content type is not supported.",
    422: "The idempotency key was used for another request.",
    429: "A limit was reached.",
}
# The project's own SPECTACULAR_SETTINGS describe its own API.
_SETTINGS = {key: value for key, value in SPECTACULAR_DEFAULTS.items() if "SERVE_" not in key and "_CLASS" not in key}
_SETTINGS |= {"TITLE": "agentkit", "VERSION": "1", "OAS_VERSION": "3.1.0", "POSTPROCESSING_HOOKS": []}
_patching = threading.Lock()


class Inspector(AutoSchema):
    @property
    def operation(self) -> Operation:
        operation: Operation = getattr(self.view, self.method.lower()).operation
        return operation

    def get_operation_id(self) -> str:
        return self.operation.name

    def get_description(self) -> str:  # type: ignore[override]
        return inspect.getdoc(getattr(self.view, self.method.lower())) or ""

    def get_request_serializer(self) -> Any:
        return self.operation.takes

    def get_response_serializers(self) -> Any:
        operation = self.operation
        gives = self.operation.gives
        responses: dict[Any, Any] = {400: OpenApiResponse(OpenApiTypes.OBJECT, "Messages, by the field at fault.")}
        if isinstance(gives, str):
            for media_type in gives.split():
                is_stream = media_type == "text/event-stream"
                responses[operation.status, media_type] = OpenApiTypes.ANY if is_stream else OpenApiTypes.BINARY
        else:
            responses[operation.status] = gives[0](many=True) if isinstance(gives, list) else gives
        for status in {401, 403, 404, 429, *((413, 415) if operation.takes else ()), *operation.errors}:
            responses[status] = OpenApiResponse(None if status == 204 else RefusalOut, _MEANINGS[status])
        return responses

    def get_override_parameters(self) -> list[Any]:
        header = self.operation.header and OpenApiParameter(self.operation.header, str, OpenApiParameter.HEADER)
        ids = [OpenApiParameter("id", str, OpenApiParameter.PATH)] if "{id}" in self.path else []
        return list(filter(None, [self.operation.query, header, *ids]))

    def _is_list_view(self, serializer: Any = None) -> bool:
        return isinstance(self.operation.gives, list) and (serializer is None or hasattr(serializer, "child"))

    def _get_filter_parameters(self) -> list[Any]:
        filterset = getattr(self.view, "filterset_class", None) if self._is_list_view() else None
        extension = DjangoFilterExtension(None)  # type: ignore[no-untyped-call]
        return [
            parameter
            for name, field in (filterset.base_filters if filterset else {}).items()
            for parameter in extension.resolve_filter_field(self, None, filterset, name, field)  # type: ignore[no-untyped-call]
        ]

    def get_serializer_name(self, serializer: Any, direction: Any) -> str:
        return type(serializer).__name__.removesuffix("Out")


class Endpoints(EndpointEnumerator):
    def should_include_endpoint(self, path: str, callback: Any) -> bool:
        return True


class Generator(SchemaGenerator):
    endpoint_inspector_cls = Endpoints

    def create_view(self, callback: Any, method: str, request: Any = None) -> Any:
        view = super().create_view(callback, method, request)  # type: ignore[no-untyped-call]
        view.schema = Inspector()
        view.schema.view = view
        return view


def document(routes: Sequence[URLPattern], prefix: str) -> Any:
    """`prefix` is the path that the API was reached under, with no final slash."""
    with _patching, patched_settings(_SETTINGS):
        schema = Generator(patterns=routes).get_schema(public=True)  # type: ignore[no-untyped-call]
    schema["paths"] = {prefix + route: operations for route, operations in schema["paths"].items()}
    return schema
