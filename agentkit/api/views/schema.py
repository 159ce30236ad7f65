from collections.abc import Sequence
from typing import Any

from django.urls import URLPattern
from django.utils.encoding import escape_uri_path
from rest_framework.response import Response

from agentkit.api.base import Operation, View


class Schema(View):
    routes: Sequence[URLPattern] = ()  # what it describes

    @Operation("get_schema", dict)
    def get(self, request: Any) -> Response:
        """This API's OpenAPI 3 document."""
        from agentkit.api import openapi  # slow to import, and seldom asked for

        prefix = escape_uri_path(request.path).removesuffix("/schema/")
        return Response(openapi.document(self.routes, prefix))
