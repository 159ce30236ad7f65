"""The strict project's policy, and its URLs: only `agentkit.urls`, in a namespace, under a prefix with an argument."""

import secrets

from django.conf import settings
from django.urls import include, path
from django.views.static import serve

from tests.clients.browser.site.pages import chat_page

POLICY = (
    "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; img-src 'self'; "
    "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types dompurify"
)


def policy(get_response):
    def middleware(request):
        request.csp_nonce = secrets.token_urlsafe()
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", POLICY.format(nonce=request.csp_nonce))
        return response

    return middleware


urlpatterns = [
    path("t/<slug:team>/help/", chat_page),
    path("t/<slug:team>/", include(([path("agents/", include("agentkit.urls"))], "v2"))),
    path("static/<path:path>", serve, {"document_root": settings.STATIC_ROOT}),
]
