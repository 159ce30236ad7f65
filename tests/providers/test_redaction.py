import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentkit
from agentkit import tool
from agentkit.providers import InProcess
from agentkit.providers.catalog import get_provider
from agentkit.providers.redaction import Redactor
from tests.support.helpers import everything_stored
from tests.support.provider import Raw, Reply, call

KEY = "sk-sk-live/0123456789+abc"


@pytest.fixture(autouse=True)
def _key(model, configure):
    configure(PROVIDERS=model.settings(API_KEY=KEY), MODEL_RETRIES=0)


@pytest.mark.parametrize("alias", ["chat", "responses", "claude"])
def test_a_key_that_a_reply_repeats_is_not_stored(agent, model, alias):
    agent(tool(lambda text: text, name="echo", schema={"type": "object", "properties": {"text": {}}}))
    model.will(call("echo", text=KEY), Reply(["Yours is sk", "-sk-live/01234", "56789+abc, friends"], reasoning=KEY))
    turn = agentkit.run("bot", "hi", model=f"{alias}:m")
    assert turn.output_text == "Yours is [redacted], friends"
    assert turn.tool_executions.get().result == "[redacted]"
    assert KEY not in everything_stored()


@given(st.lists(st.sampled_from([KEY, "s", "sk-", " and ", KEY[:-1]]), max_size=6), st.integers(1, 30))
def test_a_stream_gives_the_same_text_wherever_it_is_cut(parts, size):
    text = "".join(parts)
    redactor = Redactor(get_provider("fake"))
    pieces = [piece for at in range(0, len(text), size) for piece in redactor.feed("text", text[at : at + size])]
    assert "".join(each for _, each in [*pieces, *redactor.finish()]) == text.replace(KEY, "[redacted]")


@pytest.mark.parametrize(
    ("options", "echo"),
    [
        ({"API_KEY": KEY}, json.dumps(KEY).replace("/", "\\/")),
        ({"API_KEY": KEY}, "sk-sk-live%2F0123456789%2Babc"),
        ({"HEADERS": {"Authorization": "Bearer t0123456789"}}, "t0123456789"),
        ({"BASE_URL": "http://me:p0123456789@{host}/v1"}, "p0123456789 bWU6cDAxMjM0NTY3ODk="),
        ({"BASE_URL": "http://{host}/v1?key=q0123456789"}, "q0123456789"),
    ],
)
def test_an_error_loses_a_credential_however_it_is_spelt(model, configure, options, echo):
    address = options.get("BASE_URL", model.url).format(host=f"127.0.0.1:{model.server_port}")
    configure(PROVIDERS=model.settings(**options | {"BASE_URL": address}))
    model.will(Raw(401, f"Refused: {echo}"))
    detail = agentkit.run("bot", "hi").error_detail
    assert detail.replace("[redacted]", "").strip('" ') == "HTTP 401: Refused:"


def test_a_reply_keeps_what_is_no_secret(model, configure):
    configure(PROVIDERS=model.settings(API_KEY="ollama", HEADERS={"X-Title": "The Harbour Helpdesk"}))
    model.will(said := "The Harbour Helpdesk runs on ollama")
    assert agentkit.run("bot", "hi").output_text == said


class Careless(InProcess):
    def respond(self, request):
        raise OSError(f"The SDK was refused with {self.provider.api_key}")


def test_a_projects_own_protocol_cant_put_the_key_in_a_traceback(configure, caplog):
    configure(PROVIDERS={"fake": {"PROTOCOL": f"{__name__}.Careless", "API_KEY": KEY}})
    assert "The SDK was refused with [redacted]" in agentkit.run("bot", "hi").error_detail
    assert KEY not in everything_stored() + caplog.text
