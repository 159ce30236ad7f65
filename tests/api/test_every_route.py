import re
import subprocess
import sys
import threading

import pytest
from django.core.files.base import ContentFile
from django.core.handlers.wsgi import WSGIHandler
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from drf_spectacular.validation import validate_schema

import agentkit
from agentkit import Approval, groups, tool, urls
from agentkit.models import Attachment, BoardTask
from agentkit.toolkits import Memory, TaskBoard
from tests.conftest import client_of, person
from tests.support.provider import call


@pytest.fixture
def ids(agent, model, owner, configure):
    """One of everything, in the tenant "acme", by the first part of its address."""
    configure(TENANT_RESOLVER="tests.project.hooks.tenant_from_header")
    model.will(call("pay"))
    bot = agent(tool(lambda: 1, name="pay", approval=Approval()))
    turn = agentkit.run(bot, "hi", owner=owner, tenant="acme", files=[ContentFile(b"text")])
    TaskBoard("work", owner=owner, tenant="acme").mutate(lambda state: state.create("chore"))
    return {
        "conversations": turn.conversation_id,
        "ai-sdk": turn.conversation_id,
        "turns": turn.pk,
        "attachments": Attachment.objects.get().pk,
        "tool-executions": turn.tool_executions.get().pk,
        "memory-blocks": Memory(owner=owner, tenant="acme").set("key", 1).pk,
        "board-tasks": BoardTask.objects.get().pk,
        "groups": groups.create(["bot"], tenant="acme", by=owner).pk,
    }


def every_request(ids):
    body = {"id": ids["conversations"], "threadId": ids["conversations"], "runId": "r", "messages": []}
    for pattern in urls.urlpatterns:
        route = str(pattern.pattern)
        path = "/api/" + route.replace("<str:id>", ids.get(route.split("/")[0], ""))
        for method in ("get", "post", "patch", "delete"):
            if hasattr(pattern.callback.cls, method):
                yield method, path, None if method == "get" else body, "<" in route or route in ("ag-ui/", "ai-sdk/")


def test_every_route_as_anonymous_another_user_and_another_tenant(ids, owner):
    everyones = {"anonymous": (None, "acme"), "user": (person("other"), "acme"), "tenant": (owner, "ACME")}
    before = agentkit.export(owner)
    for who, (user, tenant) in everyones.items():
        client = client_of(user, **{"X-Tenant": tenant})
        for method, path, body, names_a_row in every_request(ids):
            response = getattr(client, method)(path, body)
            expected = [403] if user is None else [404] if names_a_row else [200, 400]
            assert response.status_code in expected, (who, method, path)
            assert not re.search("|".join(ids.values()), response.text), (who, method, path)
    assert agentkit.export(owner) == before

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


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.filterwarnings("default")
def test_schemathesis_finds_no_500_and_no_reply_off_the_schema(ids, owner, tmp_path):
    # Real ids for each route, or nearly every request would stop at a 404. Deletions get none, to keep the rows.
    overrides = "".join(
        f'[[operations]]\ninclude-path-regex = "^/api/{part}/"\nexclude-method = "DELETE"\n'
        f'parameters = {{ "path.id" = "{pk}" }}\n'
        for part, pk in ids.items()
    )
    (tmp_path / "schemathesis.toml").write_text(overrides)
    agentkit.cancel(agentkit.models.Turn.objects.get())  # so that its streams and long polls end
    with ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler) as server:
        server.set_app(WSGIHandler())
        threading.Thread(target=server.serve_forever, daemon=True).start()
        checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        options = (
            f"--auth owner:pw -H X-Tenant:acme --checks {checks} --seed 1 --max-examples 10 --generation-database none"
        )
        # The rest would reopen the turn, or wait on one that no worker runs.
        skipped = "--phases coverage,fuzzing --exclude-operation-id retry_turn --exclude-operation-id resume_ai_sdk"
        address = f"http://127.0.0.1:{server.server_port}/api/schema/"
        command = [sys.executable, "-m", "schemathesis.cli", "run", address, *options.split(), *skipped.split()]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        server.shutdown()
    assert (result.returncode, "Tested:" in result.stdout) == (0, True), (
        result.stdout.partition("FAILURES")[2][:8000] + result.stderr
    )
