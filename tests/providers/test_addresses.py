"""How a request finds its provider."""

import os

import pytest

import agentkit
from agentkit.providers import pool
from tests.support.ports import free_port
from tests.support.provider import Raw


@pytest.fixture
def base_url(configure, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(pool, "MAX_IDLE", 0)  # a kept connection would keep its proxy
    return lambda url: configure(PROVIDERS={"fake": {"BASE_URL": url}}, MODEL_RETRIES=0)


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
def test_the_environments_proxy_is_used_unless_no_proxy_names_the_host(base_url, model, monkeypatch, variable):
    base_url(url := f"http://127.0.0.1:{free_port()}/v1")
    monkeypatch.setenv(variable, f"127.0.0.1:{model.server_port}")
    assert agentkit.run("bot", "hi").status == "completed"
    assert model.prompts[0].path == f"{url}/chat/completions"

    for exempt in ("localhost, 127.0.0.1", "http://127.0.0.1", "localhost,*"):
        monkeypatch.setenv("NO_PROXY", exempt)
        assert agentkit.run("bot", "hi").error["code"] == "connection_failed"


def test_a_password_in_the_address_is_sent_as_basic_authentication(base_url, model):
    base_url(model.url.replace("://", "://name:p%40ss@"))
    agentkit.run("bot", "hi")
    assert model.prompts[0].headers["authorization"] == "Basic bmFtZTpwQHNz"


def test_no_cookie_is_kept_and_no_redirect_is_followed(model):
    model.will(Raw(307, headers={"Set-Cookie": "tenant=one", "Location": f"{model.url}/chat/completions"}))
    assert [agentkit.run("bot", "hi").status for _ in range(2)] == ["failed", "completed"]
    assert [prompt.headers.get("cookie") for prompt in model.prompts] == [None, None]


def test_a_header_replaces_the_usual_one_however_it_is_spelt(configure, model):
    configure(PROVIDERS=model.settings(API_KEY="key", HEADERS={"AUTHORIZATION": "Token mine"}))
    model.will(lambda prompt: prompt.headers["authorization"])
    assert agentkit.run("bot", "hi").output_text == "Token mine"


def test_many_addresses_keep_no_more_connections_open_than_one(model, configure, monkeypatch):
    monkeypatch.setattr(pool, "MAX_IDLE", 2)
    opened = []
    for path in "abcca":
        configure(PROVIDERS=model.settings(BASE_URL=f"{model.url}/{path}"))
        agentkit.run("bot", "hi")
        opened.append(model.connections)
    assert opened == [1, 2, 3, 3, 4]
