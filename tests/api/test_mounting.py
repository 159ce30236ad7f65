"""This module is also the URLconf and the tenant resolver of its tests."""

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import Permission
from django.test import AsyncClient
from django.urls import include, path, re_path
from rest_framework.throttling import BaseThrottle

import agentkit
from agentkit.api.base import View
from agentkit.models import Turn
from tests.api.routes import every_request

urlpatterns = [
    path("t/<slug:tenant>/api/", include("agentkit.urls")),
    path("id/<slug:id>/", include("agentkit.urls", namespace="by-id")),
    path("pk/<slug:pk>/", include([path("<format>/<version>/", include("agentkit.urls", namespace="nested"))])),
    re_path(r"^unnamed/(\w+)/", include("agentkit.urls", namespace="unnamed")),
    path("extra/", include("agentkit.urls", namespace="extra"), {"tenant": "acme", "id": "not-a-row"}),
]
PREFIXES = ["/t/acme/api/", "/id/acme/", "/pk/acme/xml/v1/", "/unnamed/acme/", "/extra/"]


def tenant_in(holder):
    if holder.args:
        return holder.args[0]
    return holder.kwargs.get("tenant") or holder.kwargs.get("pk") or holder.kwargs["id"]


def tenant_from_prefix(request):
    return tenant_in(request.resolver_match)


@pytest.fixture
def ids(make_ids, settings, configure):
    settings.ROOT_URLCONF = __name__
    configure(TENANT_RESOLVER=f"{__name__}.tenant_from_prefix")
    return make_ids()


@pytest.mark.parametrize("prefix", PREFIXES)
def test_every_route_works_under_a_prefix_whose_arguments_a_throttle_sees(prefix, ids, api, owner, monkeypatch):
    seen = set()

    class Throttle(BaseThrottle):
        def allow_request(self, request, view):
            seen.add(tenant_in(view))
            return True

    monkeypatch.setattr(View, "throttle_classes", [Throttle])
    needed = ["take_over_conversation", "view_health", "check_toolexecution"]
    owner.user_permissions.set(Permission.objects.filter(codename__in=needed))
    for method, address, body, _ in every_request(ids):
        if method != "delete" and address.startswith("/api/") and not address.endswith("schema/"):
            response = getattr(api, method)(address.replace("/api/", prefix), body)
            # One body can't suit every route, but a 400 or a 409 shows that the handler was reached.
            expected = [200, 204] if method == "get" else [200, 202, 400, 409]
            assert response.status_code in expected, (method, address)
    assert api.delete(f"{prefix}conversations/{ids['conversations']}/").status_code == 204
    assert seen == {"acme"}


def test_the_prefix_chooses_the_tenant(ids, api):
    assert api.get(f"/t/other/api/turns/{ids['turns']}/").status_code == 404


def test_long_polls_work_under_every_prefix_with_wsgi_and_asgi(ids, api, owner):
    turn = agentkit.send(agentkit.start("bot", owner=owner, tenant="acme"), "hi")
    asgi = AsyncClient()
    asgi.force_login(owner)
    for prefix in PREFIXES:
        for get in (api.get, async_to_sync(asgi.get)):
            assert get(f"{prefix}turns/{turn.pk}/?wait=0.01").json()["status"] == "pending", prefix


def test_streams_run_to_their_end_under_every_prefix(ids, api):
    agentkit.cancel(Turn.objects.get())
    for prefix in PREFIXES:
        assert b"event: done" in api.get(f"{prefix}turns/{ids['turns']}/events/").getvalue(), prefix


def test_the_link_to_the_next_page_keeps_the_prefix(ids, api, owner):
    agentkit.start("bot", owner=owner, tenant="acme")
    for prefix in PREFIXES:
        link = api.get(f"{prefix}conversations/?limit=1").json()["next"]
        assert link.startswith(f"http://testserver{prefix}")
        assert api.get(link).json()["results"][0]["id"] == ids["conversations"]


@pytest.mark.parametrize("prefix", ["/unnamed/acme/", "/pk/acme/%3Cx%3E/v1/"])
def test_the_schema_gives_the_prefix_that_it_was_reached_through(prefix, ids, api):
    assert f"{prefix}turns/{{id}}/" in api.get(f"{prefix}schema/").json()["paths"]
