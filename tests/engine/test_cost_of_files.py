"""A file is read once for a claim, and is in memory once."""

import base64
import json
import random
import re

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import FileSystemStorage, default_storage

import agentkit
from agentkit import tool
from agentkit.blocks import text_block
from agentkit.models import Attachment
from agentkit.providers import Protocol
from agentkit.providers.body import PIECE
from tests.engine.counting import memory
from tests.project import hooks
from tests.support import provider, wire
from tests.support.files import PDF, PNG
from tests.support.helpers import age, drain, fresh, sweep
from tests.support.provider import FakeProvider, Raw, call
from tests.support.summaries import fill

ALIASES = ["chat", "responses", "claude"]
AT_ONCE = {"Retry-After": "0"}
one = tool(lambda: 1, name="one")


class WatchedStorage(FileSystemStorage):
    def __init__(self, **options):
        super().__init__(**options)
        self.readers = []  # the tenant that was entered at each reading

    def _open(self, name, mode="rb"):
        self.readers.append(getattr(hooks.entered, "tenant", None))
        return super()._open(name, mode)


@pytest.fixture(autouse=True)
def storage(settings, tmp_path):
    watched = {"BACKEND": f"{__name__}.WatchedStorage", "OPTIONS": {"location": tmp_path}}
    settings.STORAGES = {**settings.STORAGES, "default": watched}
    return default_storage


def picture(size):
    return PNG + random.Random(size).randbytes(size - len(PNG))


def test_each_file_is_read_once_through_steps_retries_summaries_and_a_fallback(agent, model, chat, storage):
    agent(one, fallback_models=["claude:m"])
    fill(chat, 4)
    overflow = Raw(400, {"error": {"code": "context_length_exceeded"}})
    model.will(call("one"), Raw(503, headers=AT_ONCE), call("one"), Raw(401), overflow, "A summary.")
    turn = agentkit.run(chat, "look", files=[ContentFile(PNG), ContentFile(PDF), ContentFile(b"text")])
    assert turn.status == "completed"
    assert turn.messages.filter(kind="summary").exists()
    assert base64.b64encode(PDF).decode() in json.dumps(model.prompts[-1].body)
    assert len(storage.readers) == 3


def test_a_file_that_has_gone_is_looked_for_once(agent, model, chat, storage):
    agent(one)
    model.will(call("one"))
    agentkit.send(chat, "look", files=[ContentFile(PNG)])
    storage.delete(Attachment.objects.get().path)
    drain()
    assert ["no longer available" in prompt.texts("user")[0] for prompt in model.prompts] == [True, True]
    assert len(storage.readers) == 1


def touch_connection_and_enter_tenant(turn):
    """Such a context is entered only around the project's code."""
    Attachment.objects.exists()
    return hooks.enter_tenant(turn)


def test_storage_is_read_inside_the_turns_context(configure, storage):
    configure(TURN_CONTEXT=f"{__name__}.touch_connection_and_enter_tenant")
    agentkit.run("bot", "look", files=[ContentFile(PNG)], tenant="north").raise_for_status()
    assert storage.readers == ["north"]


@pytest.mark.parametrize("alias", ALIASES)
def test_files_of_any_length_arrive_whole_and_in_order(chat, model, alias):
    pictures = [picture(size) for size in (PIECE - 1, PIECE, PIECE + 1, 2 * PIECE + 2, 30)]
    agentkit.run(chat, "é😀", files=[ContentFile(data, '"é>.png') for data in pictures], model=f"{alias}:m")
    (prompt,) = model.prompts
    found = re.findall(r'(?:base64,|"data": ")([^"]+)', json.dumps(prompt.body))
    assert [base64.b64decode(text, validate=True) for text in found] == pictures
    assert "transfer-encoding" not in prompt.headers


class Sizes(Protocol):
    path = "/chat/completions"

    def render_request(self, request):
        sizes = [len(block["data"]) for block in request.messages[0].blocks if block["type"] == "file"]
        return {"model": request.model, "messages": [{"role": "user", "content": str(sizes)}]}

    def parse_body(self, body):
        self.reply.blocks = [text_block(body["choices"][0]["message"]["content"])]


def test_a_projects_own_protocol_is_given_the_bytes(chat, model, configure):
    configure(PROVIDERS={"own": {"PROTOCOL": f"{__name__}.Sizes", "BASE_URL": model.url, "STREAM": False}})
    agentkit.run(chat, "look", files=[ContentFile(PNG)], model="own:m").raise_for_status()
    assert model.prompts[0].texts("user") == [str([len(PNG)])]


class Forgetful(provider.Handler):
    """It keeps nothing of a request, since it shares the process whose memory is measured."""

    def do_POST(self):
        step = provider.as_reply(self.server.script.pop(0))
        left = int(self.headers["Content-Length"])
        if step is None:  # it hangs up on a request that is still being sent
            self.close_connection = True
            return
        self.server.prompts.append(left)
        while left and (piece := self.rfile.read(min(left, 2**16))):
            left -= len(piece)
        if isinstance(step, Raw):
            self.send(step)
        else:
            protocol = provider.PROTOCOLS[self.path.removeprefix("/v1")]
            self.stream(step, getattr(wire, f"{protocol}_events")(step))


@pytest.fixture
def forgetful(configure):
    with FakeProvider() as server:
        server.RequestHandlerClass = Forgetful
        configure(PROVIDERS=server.settings(), MODEL_RETRIES=5)
        yield server
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("alias", ALIASES)
def test_a_worker_holds_a_turns_files_once_through_steps_and_failures_and_then_not_at_all(agent, forgetful, alias):
    size = 4 * 2**20
    count = 4
    later = Raw(429, headers={"Retry-After": "120"})
    agent(one, model=f"{alias}:m")
    forgetful.will(call("one"), "Warmed up.")
    agentkit.run("bot", "hi").raise_for_status()

    forgetful.will(call("one"), Raw(503, headers=AT_ONCE), None, later, call("one"), later, "Done.")
    turn = agentkit.send(agentkit.start("bot"), "look", files=[ContentFile(picture(size)) for _ in range(count)])
    with memory() as used:
        while not fresh(turn).has_ended:
            drain()
            age(121)
            sweep()
    assert fresh(turn).output_text == "Done."
    assert min(forgetful.prompts[2:]) > size * count
    assert used.peak < 1.5 * size * count
    assert used.kept < size
