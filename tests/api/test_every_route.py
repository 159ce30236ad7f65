import re

from django.contrib.auth.models import Permission
from drf_spectacular.validation import validate_schema

import agentkit
from agentkit import urls
from tests.api.routes import every_request
from tests.conftest import client_of, person


def test_every_route_as_anonymous_another_user_and_another_tenant(make_ids, owner):
    ids = make_ids()
    everyones = {"anonymous": (None, "acme"), "user": (person("other"), "acme"), "tenant": (owner, "ACME")}
    before = agentkit.export(owner)
    everyones["another tenant's staff"] = (person("clerk", "take_over_conversation"), "other")
    for who, (user, tenant) in everyones.items():
        client = client_of(user, **{"X-Tenant": tenant})
        for method, path, body, names_a_row in every_request(ids):
            response = getattr(client, method)(path, body)
            expected = [403] if user is None or path == "/api/health/" else [404] if names_a_row else [200, 400]
            assert response.status_code in expected, (who, method, path)
            assert not re.search("|".join(ids.values()), response.text), (who, method, path)
    assert agentkit.export(owner) == before

    owner.user_permissions.add(Permission.objects.get(codename="view_health"))
    client = client_of(owner, **{"X-Tenant": "acme"})
    for method, path, _, _ in every_request(ids):
        if method == "get":
            assert client.get(path).status_code == 200, path


def test_the_schema_is_valid_complete_and_made_without_warnings(api, capsys):
    schema = api.get("/api/schema/").json()
    validate_schema(schema)
    assert set(schema["paths"]) == {f"/api/{each.pattern}".replace("<str:id>", "{id}") for each in urls.urlpatterns}
    assert {"status", "cursor"} <= {each["name"] for each in schema["paths"]["/api/turns/"]["get"]["parameters"]}
    assert capsys.readouterr().err == ""
