"""How a stream is read when a process has many. Here a pause lasts an hour, so a needless one hangs the test."""

import json
import socket
import ssl
import subprocess
from queue import Empty, Queue

import httpx
import pytest

import agentkit
from agentkit.exceptions import ModelError
from agentkit.providers import PromptMessage, Provider, Request, pacing, pool
from agentkit.providers.exchange import Exchange
from tests.support.helpers import in_thread

PATIENCE = 20


def event(text, finish=None):
    return f"data: {json.dumps({'choices': [{'delta': {'content': text}, 'finish_reason': finish}]})}\n\n".encode()


class Typist:
    """A provider's end of one connection, which says exactly which bytes go together."""

    def __init__(self, sock, context):
        self.sock = sock
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context and context.wrap_bio(self.incoming, self.outgoing, server_side=True)
        request = b""
        while not request.endswith(b"}"):
            request += self._receive()
        sock.sendall(self._sealed(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"))

    def chunks(self, *bodies):
        """Their bytes, with a TLS record for each."""
        return b"".join(self._sealed(b"%x\r\n%s\r\n" % (len(body), body)) for body in bodies)

    def send(self, *bodies):
        self.sock.sendall(self.chunks(*bodies))

    def _receive(self):
        while self.tls:
            try:
                return self.tls.read(65536)
            except ssl.SSLWantReadError:
                self.sock.sendall(self.outgoing.read())
                self.incoming.write(self.sock.recv(65536))
        return self.sock.recv(65536)

    def _sealed(self, data):
        if not self.tls:
            return data
        self.tls.write(data)
        return self.outgoing.read()


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "loopback.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=loopback -addext"
    arguments = [*command.split(), "subjectAltName=IP:127.0.0.1", "-keyout", path, "-out", path]
    subprocess.run(arguments, check=True, capture_output=True)
    return path


@pytest.fixture
def crowded(monkeypatch):
    """Returns a queue that hears of each pause."""
    for name, value in {"MOST_UNPACED_STREAMS": 0, "PAUSE_PER_STREAM": 10**10, "LONGEST_PAUSE": 3600}.items():
        monkeypatch.setattr(pacing, name, value)
    pauses = Queue()
    pause = pacing.Pace.pause
    monkeypatch.setattr(pacing.Pace, "pause", lambda pace: (pauses.put(pace), pause(pace)))
    return pauses


@pytest.fixture(params=["http", "https"])
def reading(request, certificate, monkeypatch):
    """An exchange under way: it, its result to come, a queue of the text that it passes on, and the other end."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    monkeypatch.setattr(pool, "_tls", lambda: ssl.create_default_context(cafile=certificate))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        url = f"{request.param}://127.0.0.1:{server.getsockname()[1]}"
        provider = Provider(
            alias="a",
            protocol="openai-chat",
            base_url=url,
            api_key="",
            stream=True,
            timeout=60,
            headers={},
            quirks=frozenset(),
        )
        heard = Queue()
        exchange = Exchange(provider, lambda channel, text: text and heard.put(text))
        messages = [PromptMessage("user", [{"type": "text", "text": "Hi"}])]
        result = in_thread(
            exchange.perform, Request(model="m", instructions="", tools=[], messages=messages), seconds=60
        )
        with server.accept()[0] as sock:
            typist = Typist(sock, context if request.param == "https" else None)
            yield exchange, result, lambda: heard.get(timeout=PATIENCE), typist
            exchange.abort()
            result.exception(PATIENCE)


@pytest.fixture
def pause(crowded, reading):
    """The exchange is in this. Its first pause is over at once, since there was no earlier one to count from."""
    _, _, next_text, typist = reading
    for word in ("One ", "two "):
        typist.send(event(word))
        assert next_text() == word
        pace = crowded.get(timeout=PATIENCE)
    return pace


def test_the_first_words_never_wait_and_those_that_arrive_together_are_passed_on_as_one(crowded, reading):
    _, _, next_text, typist = reading
    typist.send(event(""))
    with pytest.raises(Empty):
        crowded.get(timeout=0.05)
    typist.send(*[event("é ")] * 20)
    assert next_text() == "é " * 20


def test_what_gathered_during_a_pause_is_whole(pause, reading):
    _, result, _, typist = reading
    typist.send(*[event("more ")] * 300, event("", "stop"), b"")
    pause.stop()
    assert result.result(PATIENCE).blocks == [{"type": "text", "text": "One two " + "more " * 300}]


def test_an_abort_ends_a_pause(pause, reading):
    exchange, result, _, _ = reading
    exchange.abort()
    assert isinstance(result.exception(PATIENCE), ModelError)


def test_a_word_does_not_wait_for_the_rest_of_the_next(reading):
    _, _, next_text, typist = reading
    typist.send(event("One "))
    assert next_text() == "One "
    two, three = typist.chunks(event("two ")), typist.chunks(event("three"))
    typist.sock.sendall(two + three[:10])
    assert next_text() == "two "
    typist.sock.sendall(three[10:])
    assert next_text() == "three"


def test_a_project_may_mock_httpx(monkeypatch):
    response = httpx.Response(200, content=event("Mocked.", "stop"))
    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lambda transport, request: response)
    assert agentkit.run("bot", "Hi").messages.last().text == "Mocked."
