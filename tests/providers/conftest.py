import pytest


@pytest.fixture
def vendors(configure, model):
    """The built-in providers, with their quirks, at the local imitation."""
    aliases = "openai anthropic gemini azure azure-responses openrouter groq mistral deepseek ollama".split()  # noqa: SIM905
    configure(PROVIDERS={**model.settings(), **{alias: {"BASE_URL": model.url, "API_KEY": "key"} for alias in aliases}})
