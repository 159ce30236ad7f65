"""What each built-in provider needs of a request."""

import json

import pytest
from django.core.files.base import ContentFile
from pydantic import BaseModel

import agentkit
from agentkit import tool
from agentkit.providers import prices
from agentkit.providers.catalog import get_provider
from agentkit.providers.references import inlined
from tests.support.provider import Raw, Reply, call

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("vendors")]

URL = "data:application/pdf;base64,JVBERi0xLjcgYmlsbA=="
MARK = {"type": "ephemeral"}
one = tool(lambda: 1, name="one", effect="read")


def pdf():
    return ContentFile(b"%PDF-1.7 bill", "bill.pdf")


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("openrouter:m", {"type": "file", "file": {"filename": "bill.pdf", "file_data": URL}}),
        ("mistral:m", {"type": "document_url", "document_url": URL, "document_name": "bill.pdf"}),
        ("gemini:m", {"type": "image_url", "image_url": {"url": URL}}),
        ("azure:gpt-4o", {"type": "input_file", "filename": "bill.pdf", "file_data": URL}),
    ],
)
def test_a_pdf_goes_in_the_providers_own_form(chat, model, name, part):
    agentkit.run(chat, "read", files=[pdf()], model=name)
    body = model.prompts[0].body
    assert part in (body.get("messages") or body["input"])[0]["content"]


@pytest.mark.parametrize("alias", ["groq", "deepseek", "ollama", "azure"])
def test_a_pdf_that_cannot_be_read_fails_only_its_turn_and_is_kept_for_another_model(chat, model, alias):
    turn = agentkit.run(chat, "read", files=[pdf()], model=f"{alias}:m")
    assert turn.error["code"] == "unsupported_file"
    assert model.prompts == []
    assert "'bill.pdf'" in turn.error_detail

    assert agentkit.run(chat, "well?", model=f"{alias}:m").status == "completed"
    assert 'The PDF "bill.pdf" was attached here, but you cannot read' in model.prompts[0].texts("user")[0]
    agentkit.run(chat, "and you?", model="openrouter:m")
    assert URL in json.dumps(model.prompts[1].body)


def test_a_fallback_reads_the_pdf_that_the_first_model_cannot(agent, model):
    turn = agentkit.run(agent(model="groq:m", fallback_models=["gemini:m"]), "read", files=[pdf()])
    assert turn.status == "completed"
    assert URL in json.dumps(model.prompts[0].body)


@pytest.mark.parametrize(
    ("name", "effort", "protocol"),
    [
        ("azure:gpt-5.6-sol", None, "responses"),
        ("azure:prod-GPT-6", None, "responses"),
        ("azure:gpt-5.4", "low", "responses"),
        ("azure:gpt-5.4", None, "chat"),
        ("azure:gpt-5.6-sol", "none", "chat"),
        ("azure:gpt-35-turbo", None, "chat"),
        ("azure:gpt-oss-120b", "low", "chat"),
        ("azure:DeepSeek-V3", None, "chat"),
        ("azure-responses:support", None, "responses"),
    ],
)
def test_azure_uses_responses_only_for_what_chat_completions_refuses(agent, model, name, effort, protocol):
    model.will(Reply(calls=[call("one")], reasoning="Hmm."))
    turn = agentkit.run(agent(one, model=name, model_settings={"reasoning_effort": effort} if effort else {}), "hi")
    assert turn.status == "completed"
    assert turn.usage["input_tokens"] == 20
    assert [(prompt.protocol, prompt.headers["api-key"]) for prompt in model.prompts] == [(protocol, "key")] * 2
    if protocol == "responses":
        body = model.prompts[1].body
        assert body["include"] == ["reasoning.encrypted_content"]
        assert body["input"][1]["encrypted_content"] == "SEALED"
        assert body.get("reasoning", {}).get("effort") == effort
        assert body.get("reasoning_effort") is None


def test_an_azure_conversation_moves_to_responses_with_its_first_pdf(agent, model):
    model.will(Reply(calls=[call("one")], reasoning="Hmm."))
    form = {"type": "json_schema", "json_schema": {"name": "n", "schema": {}}}
    turn = agentkit.run(agent(one, model="azure:gpt-4.1", model_settings={"response_format": form}), "hi")
    assert agentkit.run(turn.conversation, "read", files=[pdf()]).status == "completed"
    assert [prompt.protocol for prompt in model.prompts] == ["chat", "chat", "responses"]
    body = model.prompts[2].body
    assert body["text"] == {"format": {"type": "json_schema", "name": "n", "schema": {}}}
    assert "include" not in body


def test_a_request_over_anthropics_size_is_not_sent(chat, model):
    files = [ContentFile(b"%PDF-" + bytes(13 * 2**20), "scan.pdf") for _ in range(2)]
    turn = agentkit.run(chat, "read", files=files, model="anthropic:claude-sonnet-4-6")
    assert turn.model_calls.first().error["code"] == "request_too_large"
    assert model.prompts == []


@pytest.mark.parametrize(
    ("name", "options", "sent"),
    [
        ("claude-sonnet-4-5", {}, 8192),
        ("claude-opus-5", {}, 32_000),
        ("claude-opus-5", {"max_tokens": 500}, 500),
        ("claude-opus-5", {"thinking": {"type": "disabled"}}, 8192),
        ("claude-opus-4-6", {"thinking": {"type": "adaptive"}}, 32_000),
        ("claude-sonnet-4-5", {"max_tokens": 500, "thinking": {"type": "enabled", "budget_tokens": 2000}}, 2500),
    ],
)
def test_claude_has_room_to_answer_after_thinking(agent, model, name, options, sent):
    agentkit.run(agent(model=f"claude:{name}", model_settings=options), "hi")
    assert model.prompts[0].body["max_tokens"] == sent


def test_a_signature_follows_its_call_to_a_new_id(agent, model):
    long_id = "tool_one_" + "x" * 40
    details = [{"type": "reasoning.encrypted", "id": long_id, "data": "SIG"}]
    message = {"reasoning_details": details, "tool_calls": [{"id": long_id, "function": {"name": "one"}}]}
    model.will(*[Raw(200, {"choices": [{"message": message}]})] * 2)
    agentkit.run(agent(one, model="openrouter:google/gemini-3-pro"), "hi")
    replies = [each for each in model.prompts[2].body["messages"] if each["role"] == "assistant"]
    assert len(replies) == 2
    for reply in replies:
        assert reply["reasoning_details"] == [{**details[0], "id": reply["tool_calls"][0]["id"]}]


def test_only_claude_gets_cache_marks_through_openrouter(agent, model):
    model.will(call("one"))
    agentkit.run(agent(one, model="openrouter:anthropic/claude-x", instructions="Be kind."), "hi")
    system, user, _, result = model.prompts[1].body["messages"]
    assert system["content"] == [{"type": "text", "text": "Be kind.", "cache_control": MARK}]
    assert user["content"] == "hi"
    assert result["content"] == [{"type": "text", "text": "1", "cache_control": MARK}]

    agentkit.run("bot", "hi", model="openrouter:qwen/qwen3")
    assert "cache_control" not in json.dumps(model.prompts[2].body)


def test_cache_marks_last_as_long_as_the_projects_own(agent, model):
    hour = {**MARK, "ttl": "1h"}
    agentkit.run(agent(model="claude:m", instructions="Be kind.", model_settings={"cache_control": hour}), "hi")
    assert model.prompts[0].body["system"][0]["cache_control"] == hour


@pytest.mark.parametrize(("name", "is_input"), [("gpt-6.1-sol", False), ("gpt-6.2-sol", True), ("gpt-7", True)])
def test_the_newest_gpt_models_get_their_instructions_where_they_are_cached(agent, model, name, is_input):
    model.will(call("one"))
    agentkit.run(agent(one, model=f"openai:{name}", instructions="Be kind."), "hi")
    assert model.prompts[1].system == "Be kind."
    assert ("instructions" not in model.prompts[1].body) == is_input


class Address(BaseModel):
    default: str


class Part(BaseModel):
    parts: list["Part"]


def test_ollama_gets_references_written_out_unless_they_recurse(agent, model):
    def ship(to: Address) -> str: ...

    def build(part: Part) -> str: ...

    agentkit.run(agent(tool(ship), tool(build), model="ollama:m"), "hi")
    schemas = {each["function"]["name"]: each["function"]["parameters"] for each in model.prompts[0].body["tools"]}
    assert schemas["ship"]["properties"]["to"]["properties"]["default"]["type"] == "string"
    assert "$" not in json.dumps(schemas["ship"])
    assert schemas["build"]["properties"]["part"]["properties"]["parts"]["items"] == {"$ref": "#/$defs/Part"}
    assert "Part" in schemas["build"]["$defs"]


def test_a_schema_that_would_explode_or_leads_nowhere_is_left_as_it_is():
    doubling = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    for schema in (
        {"$ref": "#/$defs/d0", "$defs": doubling},
        {"items": {"$ref": "#/nowhere"}},
        {"items": {"$ref": "#"}},
    ):
        assert inlined(schema) == schema


def test_windows_that_the_price_data_lacks(monkeypatch):
    monkeypatch.delenv("OLLAMA_CONTEXT_LENGTH", raising=False)
    windows = {
        "gemini:gemini-2.5-pro": 1_048_576,
        "gemini:gemini-3.1-pro-preview": 1_048_576,
        "gemini:gemini-2.5-pro-tts": 8192,
        "ollama:qwen3:8b": 4096,
        "ollama:gpt-oss:120b-cloud": None,
    }
    assert {name: prices.context_window(name) for name in windows} == windows
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "64000")
    assert prices.context_window("ollama:qwen3:8b") == 64_000


@pytest.mark.parametrize(
    ("alias", "written", "address"),
    [
        ("ollama", ":11434", "http://127.0.0.1:11434/v1"),
        ("ollama", '"box"', "http://box:11434/v1"),
        ("ollama", "box/llm", "http://box:11434/llm/v1"),
        ("ollama", "::1", "http://[::1]:11434/v1"),
        ("ollama", "[::1]:8000", "http://[::1]:8000/v1"),
        ("ollama", "https://box/", "https://box/v1"),
        ("azure", "shop.example", "https://shop.example/openai/v1"),
        ("azure", "shop.example:443", "https://shop.example:443/openai/v1"),
        ("openai", "localhost:8080/v1", "http://localhost:8080/v1"),
    ],
)
def test_only_ollamas_bare_host_gets_ollamas_port(configure, monkeypatch, alias, written, address):
    configure(PROVIDERS={alias: {"API_KEY": "key"}})
    for variable in ("OLLAMA_HOST", "AZURE_OPENAI_ENDPOINT", "OPENAI_BASE_URL"):
        monkeypatch.setenv(variable, written)
    assert get_provider(alias).base_url == address
