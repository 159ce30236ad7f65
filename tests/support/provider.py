"""A provider on loopback. Tests script its replies; it rejects what real ones reject."""

import json
import select
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import wire

PROTOCOLS = {"/chat/completions": "chat", "/responses": "responses", "/messages": "anthropic"}


@dataclass
class Call:
    name: str
    arguments: str = "{}"
    id: str = "call_0"


def call(name, /, **arguments):
    return Call(name, json.dumps(arguments))


@dataclass
class Reply:
    pieces: list = ()
    calls: list = ()
    reasoning: str = ""
    finish: str = "stop"  # or length, refusal, filter
    usage: tuple = (10, 5)
    # By an event's index in the stream: an Event to wait for before it, or "cut" to hang up there.
    before: dict = field(default_factory=dict)
    delay: float = 0
    reason: str = ""  # sent as it is, in place of the protocol's own word for `finish`

    @property
    def text(self):
        return "".join(self.pieces)


@dataclass
class Raw:
    status: int
    body: object = "{}"
    headers: dict = field(default_factory=dict)


def as_reply(step):
    if isinstance(step, str):
        return Reply([step])
    if isinstance(step, Call | list):
        return Reply(calls=step if isinstance(step, list) else [step])
    return step


class FakeProvider(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reset()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def reset(self):
        self.script = []
        self.prompts = []
        self.rejections = []
        self.default = "Done."
        self.hung_up = threading.Event()
        self.connections = 0

    def will(self, *steps):
        """Each step answers one request: text, a call, a list of calls, a Reply, a Raw, or a function of the prompt."""
        self.script.extend(steps)

    def works_through(self, *steps):
        """As a real model does, it decides from the prompt, so a repeated request gets the same reply."""

        def reply(prompt):
            step = steps[min(len(prompt.results), len(steps) - 1)]
            return step(prompt) if callable(step) else step

        self.default = reply

    def settings(self, **options):
        protocols = {
            "fake": "openai-chat",
            "chat": "openai-chat",
            "responses": "openai-responses",
            "claude": "anthropic",
        }
        return {alias: {"PROTOCOL": name, "BASE_URL": self.url, **options} for alias, name in protocols.items()}

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            self.rejections.append(repr(sys.exception()))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections += 1

    def log_message(self, *args):
        pass

    def do_POST(self):
        data = self.rfile.read(length := int(self.headers["Content-Length"]))
        if len(data) < length:  # its sender was killed
            raise ConnectionError
        protocol = next(name for path, name in PROTOCOLS.items() if self.path.split("?")[0].endswith(path))
        headers = {name.lower(): ", ".join(self.headers.get_all(name)) for name in self.headers}
        try:
            prompt = wire.Prompt(protocol, json.loads(data), headers, self.path)
        except wire.Rejected as error:
            self.server.rejections.append(f"{error}: {data[:2000]}")
            return self.send(Raw(400, {"error": {"message": str(error)}}))
        self.server.prompts.append(prompt)
        step = self.server.script.pop(0) if self.server.script else self.server.default
        reply = as_reply(step(prompt) if callable(step) else step)
        if isinstance(reply, Raw):
            return self.send(reply)
        if prompt.body.get("stream"):
            return self.stream(reply, getattr(wire, f"{protocol}_events")(reply))
        self.pause(reply, 0)
        return self.send(Raw(200, getattr(wire, f"{protocol}_body")(reply)))

    def send(self, raw):
        body = (raw.body if isinstance(raw.body, str) else json.dumps(raw.body)).encode()
        self.send_response(raw.status)
        for name, value in {"Content-Length": len(body), **raw.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def stream(self, reply, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for index, event in enumerate(events):
            if reply.before.get(index) == "cut":
                break
            self.pause(reply, index)
            chunk = f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def pause(self, reply, index):
        gate = reply.before.get(index)
        seconds = reply.delay
        while seconds or (gate and not gate.is_set()):
            watch = select.poll()
            watch.register(self.connection, select.POLLIN)
            if watch.poll(seconds * 1000 or 10):
                self.server.hung_up.set()
                raise ConnectionError
            seconds = 0
