from typing import Any

from django.utils.deprecation import MiddlewareMixin


class ContentSecurityPolicy(MiddlewareMixin):
    """A strict policy, to show that the chat page and agentkit's admin need nothing inline or from outside."""

    def process_response(self, request: Any, response: Any) -> Any:
        response.headers.setdefault("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'")
        return response
