import logging

import pytest
from django.core import serializers

import agentkit
from agentkit import tool
from agentkit.exceptions import ConfigurationError
from agentkit.providers.catalog import ADDRESS_VARIABLES, KEY_VARIABLES
from tests.support.provider import Raw, call

KEY = "sk-very-secret-key"


@pytest.fixture(autouse=True)
def _bare_environment(monkeypatch):
    for name in [*sum(KEY_VARIABLES.values(), []), *(name for name, _ in ADDRESS_VARIABLES.values())]:  # noqa: RUF017
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def built_in(configure, model, monkeypatch):
    def built_in(alias):
        configure(PROVIDERS={**model.settings(), alias: {"BASE_URL": model.url}})
        monkeypatch.setenv(KEY_VARIABLES[alias][0], f"{KEY}\n")
        return f"{alias}:m"

    return built_in


@pytest.mark.parametrize(
    ("alias", "variable", "path", "header", "limit"),
    [
        ("openai", "OPENAI_API_KEY", "/responses", "authorization", "max_output_tokens"),
        ("anthropic", "ANTHROPIC_API_KEY", "/messages", "x-api-key", "max_tokens"),
        ("gemini", "GEMINI_API_KEY", "/chat/completions", "authorization", "max_tokens"),
        ("azure", "AZURE_OPENAI_API_KEY", "/chat/completions", "api-key", "max_completion_tokens"),
        ("openrouter", "OPENROUTER_API_KEY", "/chat/completions", "authorization", "max_tokens"),
        ("groq", "GROQ_API_KEY", "/chat/completions", "authorization", "max_tokens"),
        ("mistral", "MISTRAL_API_KEY", "/chat/completions", "authorization", "max_tokens"),
        ("deepseek", "DEEPSEEK_API_KEY", "/chat/completions", "authorization", "max_tokens"),
    ],
)
def test_a_built_in_provider_reads_its_key_when_first_used(
    alias, variable, path, header, limit, agent, model, configure, monkeypatch
):
    configure(PROVIDERS={alias: {"BASE_URL": model.url}})
    bot = agent(model=f"{alias}:m", model_settings={"max_tokens": 9})
    assert variable in agentkit.run(bot, "hi").error["message"]

    monkeypatch.setenv(variable, KEY)
    assert agentkit.run(bot, "hi").status == "completed"
    (prompt,) = model.prompts
    assert prompt.path == f"/v1{path}"
    assert prompt.headers[header].removeprefix("Bearer ") == KEY
    assert prompt.body[limit] == 9


def test_addresses_come_from_the_environment_as_people_write_them(agent, model, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{model.server_port}")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"http://127.0.0.1:{model.server_port}/")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    agentkit.run(agent(model="ollama:llama3:8b"), "hi")
    agentkit.run(agent(model="azure:m"), "hi")
    assert [prompt.path for prompt in model.prompts] == ["/v1/chat/completions", "/openai/v1/chat/completions"]
    assert model.prompts[0].body["model"] == "llama3:8b"


def test_a_query_in_the_address_is_kept(model, configure):
    configure(PROVIDERS={"fake": {"BASE_URL": f"{model.url}/?api-version=1"}})
    agentkit.run("bot", "hi")
    assert model.prompts[0].path == "/v1/chat/completions?api-version=1"


def test_a_key_that_the_provider_echoes_reaches_no_row_or_log(built_in, agent, model, caplog):
    caplog.set_level(logging.DEBUG)
    model.will(Raw(401, {"error": {"message": f"Incorrect API key provided: {KEY}."}}))
    turn = agentkit.run(agent(model=built_in("openai")), "hi")
    assert "provided: [redacted]." in turn.error_detail
    assert KEY not in serializers.serialize("json", [turn, *turn.model_calls.all()]) + caplog.text


@pytest.fixture
def foreign_history(agent, model):
    model.will(call("stop"))
    return agentkit.run(agent(tool(lambda: "ok", name="stop", terminal=True)), "hi").conversation


def test_mistral_gets_its_own_kind_of_ids_and_no_user_after_a_tool(foreign_history, built_in, model):
    agentkit.run(foreign_history, "again", model=built_in("mistral"))
    messages = model.prompts[1].body["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant", "tool", "assistant", "user"]
    assert len(messages[2]["tool_call_id"]) == 9
    assert messages[2]["tool_call_id"].isalnum()


def test_gemini_and_deepseek_get_placeholders_for_reasoning_that_is_not_theirs(foreign_history, built_in, model):
    agentkit.run(foreign_history, "again", model=built_in("gemini"))
    agentkit.run(foreign_history, "again", model=built_in("deepseek"))
    gemini, deepseek = (prompt.body["messages"][1] for prompt in model.prompts[1:])
    assert gemini["tool_calls"][0]["extra_content"]["google"]["thought_signature"] == "skip_thought_signature_validator"
    assert deepseek["reasoning_content"] == ""


def test_settings_under_the_providers_alias_must_be_a_dictionary(agent, model):
    with pytest.raises(ConfigurationError, match=r'model_settings\["fake"\] must be a dictionary'):
        agentkit.run(agent(model_settings={"fake": "x"}), "hi")

    turn = agentkit.run(agent(model=lambda context: "fake:m", model_settings={"fake": "x"}), "hi")
    assert turn.status == "failed"
    assert 'model_settings["fake"] must be a dictionary' in turn.error["message"]
    assert model.prompts == []
