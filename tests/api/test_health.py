import agentkit
from tests.conftest import client_of, person
from tests.support.troubles import add_calls, interrupted_call


def test_health_needs_djangos_own_permission_and_is_200_even_when_not_ok(configure):
    configure(PERMISSION_CHECKER="tests.project.hooks.has_permission_in_tenant")
    add_calls(3, "rate_limited", tenant="acme")
    tenants_admin = person("admin")
    tenants_admin.groups.create(name=":agentkit.view_health")
    assert client_of(tenants_admin).get("/api/health/").status_code == 403

    response = client_of(person("operator", "view_health")).get("/api/health/")
    assert response.status_code == 200
    assert response.json()["ok"] is False
    assert response.json() == agentkit.health()


def test_a_call_is_checked_once_in_its_own_tenant_and_its_owner_sees_no_note(configure, model, owner):
    configure(TENANT_RESOLVER="tests.project.hooks.tenant_from_header")
    path = f"/api/tool-executions/{interrupted_call(model, owner=owner, tenant='acme').pk}/"
    checker = person("checker", "check_toolexecution")

    def check(user, tenant="acme", note="NOTE"):
        return client_of(user, **{"X-Tenant": tenant}).post(f"{path}check/", {"note": note})

    assert check(checker, "other").status_code == 404
    assert check(person("stranger")).status_code == 404
    assert check(owner).status_code == 403
    assert check(checker, note="x" * 2001).status_code == 400
    assert check(checker).json().items() >= {"checked_by": str(checker.pk), "check_note": "NOTE"}.items()
    assert check(checker).status_code == 409
    shown = client_of(owner, **{"X-Tenant": "acme"}).get(path)
    assert shown.json()["status"] == "interrupted"
    assert "NOTE" not in shown.text
