"""NUL and lone surrogates, which no database stores and UTF-8 can't encode."""

import json
from urllib.parse import urlencode

import pytest
from django.urls import resolve
from rest_framework import serializers

from tests.api.routes import every_request
from tests.conftest import client_of

ODD = "a\ud800\0"
# The least that each operation needs, so that the odd field is the only fault.
VALID = {
    "start_conversation": {"agent": "bot"},
    "send": {"input": "hi"},
    "create_group": {"agent_names": ["bot"]},
    "create_memory_block": {"label": "notes"},
    "create_board_task": {"namespace": "n", "subject": "s"},
}


@pytest.fixture
def client(owner):
    return client_of(owner, **{"X-Tenant": "acme"})


def send_json(client, method, path, body):
    return client.generic(method, path, json.dumps(body), "application/json")


def odd_value(field):
    """Odd text, in the shape that the field takes."""
    if isinstance(field, serializers.ListField):
        return [odd_value(field.child)]
    if isinstance(field, serializers.Serializer):
        return {name: odd_value(each) for name, each in field.fields.items()}
    return {ODD: ODD} if isinstance(field, serializers.DictField) else ODD


def test_a_lone_surrogate_as_a_choice_is_refused(api, chat):
    response = send_json(api, "POST", f"/api/conversations/{chat.pk}/turns/", {"input": "hi", "if_busy": "\ud800"})
    assert response.status_code == 400
    assert list(response.json()) == ["if_busy"]


def test_odd_text_in_any_field_of_any_route_is_refused_unless_it_is_free_json(make_ids, client):
    taken = set()
    for method, path, body, _ in every_request(make_ids()):
        operation = getattr(resolve(path).func.cls, method).operation
        for name, field in operation.takes().fields.items() if operation.takes else ():
            valid = VALID.get(operation.name, body)
            response = send_json(client, method, path, {**valid, name: odd_value(field), ODD: ODD})
            if response.status_code != 400:
                taken.add((name, response.status_code))
    only_compared = {(name, 200) for name in ("trigger", "messageId", "rejoin")}
    assert taken == {("metadata", 200), ("metadata", 201), ("messages", 200), ("result", 409), *only_compared}


@pytest.mark.parametrize("header", ["X-Tenant", "Idempotency-Key", "Last-Event-Id", "Authorization"])
def test_odd_text_in_a_header_is_refused(api, header):
    assert list(api.get("/api/turns/", headers={header: ODD}).json()) == [header]


def test_a_nul_in_any_query_parameter_is_refused(api):
    assert list(api.get("/api/groups/?%00=a").json()) == ["\ufffd"]


@pytest.mark.parametrize("charset", ["utf-7", "unicode_escape", "punycode"])
def test_a_charset_that_is_no_ordinary_encoding_is_refused(api, charset):
    response = api.generic("GET", "/api/turns/?agent=%2B2AA-", b"{}", f"application/json; charset={charset}")
    assert response.status_code == 400
    assert "Use UTF-8" in response.json()["detail"]


def test_a_body_in_latin_1_is_understood(api):
    body = '{"agent": "bot", "title": "é"}'.encode("latin-1")
    assert (
        api.generic("POST", "/api/conversations/", body, "application/json; charset=ISO-8859-1").json()["title"] == "é"
    )


def odd_tenant(request):
    return ODD


def test_an_odd_tenant_is_refused_wherever_the_project_found_it(api, configure):
    configure(TENANT_RESOLVER=f"{__name__}.odd_tenant")
    assert list(api.get("/api/turns/").json()) == ["tenant"]


@pytest.mark.parametrize("name", ["input", "if_busy", "files"])
def test_a_nul_in_a_form_is_refused(api, chat, name):
    url = f"/api/conversations/{chat.pk}/turns/"
    form = {"input": "hi", name: "a\0", "\0": "\0"}
    assert list(api.post(url, form, format="multipart").json()) == [name]
    assert list(api.post(url, urlencode(form), content_type="application/x-www-form-urlencoded").json()) == [name]
