import json
import os
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest
from django.contrib.auth.models import Permission
from django.core.handlers.wsgi import WSGIHandler
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.urls import Resolver404, resolve

import agentkit
from agentkit.models import Conversation, Turn

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
IN_STATE = {
    "resolve": {"tool_name": "ask"},
    "cancel_background_call": {"tool_name": "pay_later"},
    "mark_checked": {"tool_name": "charge"},
}


@contextmanager
def serving(statuses):
    """Yields the site's address, and notes the statuses that each operation gives."""
    handler = WSGIHandler()

    def application(environ, start_response):
        response = handler(environ, start_response)
        try:
            view = getattr(resolve(environ["PATH_INFO"]).func.cls, environ["REQUEST_METHOD"].lower())
            statuses[view.operation.name].add(response.status_code)
        except (Resolver404, AttributeError):
            pass
        return response

    with ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler) as server:
        server.set_app(application)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.filterwarnings("default")
def test_every_operation_succeeds_and_none_gives_a_500_or_a_reply_off_the_schema(
    request, make_ids, api, owner, tmp_path, monkeypatch
):
    numbers = count()
    monkeypatch.setattr("agentkit.ids.new_id", lambda prefix: f"{prefix}_{next(numbers):024x}")  # they seed its inputs
    paths = api.get("/api/schema/").json()["paths"]
    routes = {operation["operationId"]: path for path, methods in paths.items() for operation in methods.values()}

    needed = ["take_over_conversation", "view_health", "check_toolexecution"]
    owner.user_permissions.set(Permission.objects.filter(codename__in=needed))
    # Each operation has rows of its own, which no other can delete or use up.
    config = ""
    for name, path in routes.items():
        if "{id}" in path:
            ids = make_ids(**IN_STATE.get(name, {}))
            config += f'[[operations]]\ninclude-operation-id = "{name}"\n'
            config += f'parameters = {{ "path.id" = "{ids[path.split("/")[2]]}" }}\n'
            if name not in ("approve", "deny", "cancel_turn", *IN_STATE):  # so that streams and long polls end
                agentkit.cancel(Turn.objects.get(pk=ids["turns"]))
            if name == "hand_back":
                agentkit.take_over(Conversation.objects.get(pk=ids["conversations"]), by=owner)
    (tmp_path / "schemathesis.toml").write_text(config)
    chat = agentkit.start("bot", owner=owner, tenant="acme").pk
    agentkit.run(Conversation.objects.get(pk=chat), "hi")
    real = {
        "start_conversation": {"agent": "bot"},
        "send": {"input": "hi"},
        "create_group": {"agent_names": ["bot"]},
        "create_memory_block": {"label": "notes", "limit": 1000, "conversation": chat, "group": None},
        "run_ag_ui": {"threadId": chat},
        "chat_ai_sdk": {"id": chat},
    }
    environment = {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("schemathesis_hooks.py"))}
    environment["REAL_VALUES"] = json.dumps(real)
    request.getfixturevalue("worker")

    with serving(statuses := defaultdict(set)) as site:
        options = f"--auth owner:pw -H X-Tenant:acme --checks {CHECKS} --phases coverage,fuzzing"
        options += " --seed 1 --max-examples 10 --generation-database none"
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{site}/api/schema/", *options.split()]
        result = subprocess.run(command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout[-8000:] + result.stderr
    assert {name: statuses[name] for name in routes if min(statuses[name], default=500) >= 300} == {}
