from typing import Any

from django.utils.encoding import escape_uri_path
from rest_framework.response import Response

from agentkit.api.base import Operation, View


class Schema(View):
    @Operation("get_schema", dict)
    def get(self, request: Any) -> Response:
        """This API's OpenAPI 3 document."""
        from agentkit.api import openapi  # slow to import, and seldom asked for

        return Response(openapi.document(escape_uri_path(request.path).removesuffix("/schema/")))
