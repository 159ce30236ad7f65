"""The official JavaScript clients, in a Node process that a test commands."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.clients.servers import program

JS = Path(__file__).parent / "js"


class Client:
    def __init__(self, process, **options):
        self.process, self.conversation, self.commands = process, options["conversation"], 0
        print(json.dumps(["open", {"kind": self.kind, **options}]), file=process.stdin, flush=True)
        self.state = {"messages": [], "finished": 0, "errors": []}

    def do(self, *command):
        self.commands += 1
        print(json.dumps(command), file=self.process.stdin, flush=True)
        return self

    def until(self, condition):
        while not condition():
            assert self.state["finished"] < self.commands, f"the client has stopped at {self.state}"
            line = self.process.stdout.readline()
            assert line, f"the client exited with {self.process.wait()} at {self.state}"
            if (state := json.loads(line))["conversation"] == self.conversation:  # not an earlier test's
                self.state = state
        return self

    def until_shown(self, *item):
        return self.until(lambda: item in self.shown)

    def finish(self, errors=()):
        self.until(lambda: self.state["finished"] == self.commands)
        assert (self.state["errors"], self.state["warnings"]) == (list(errors), [])
        return self.shown

    @property
    def shown(self):
        """The client's messages, in a form that is the same for both."""
        return [item for message in self.state["messages"] for item in self.read(message) if item[1]]


class AGUI(Client):
    kind = "ag-ui"

    def read(self, message):
        yield message["role"], message.get("content")
        for call in message.get("toolCalls", []):
            yield "call", call["function"]["name"], json.loads(call["function"]["arguments"] or "null")

    @property
    def approvals(self):
        return [event["value"]["state"] for event in self.state.get("custom", []) if event["name"] == "approval"][-1:]


class AISDK(Client):
    kind = "ai-sdk"

    def read(self, message):
        for part in message["parts"]:
            if part["type"] in ("text", "reasoning"):
                yield message["role"] if part["type"] == "text" else "reasoning", part["text"]
            elif part["type"].startswith("tool-"):
                yield "call", part["type"].removeprefix("tool-"), part["input"]
                yield "tool", f"Error: {part['errorText']}" if "errorText" in part else part.get("output")

    @property
    def approvals(self):
        parts = [part for message in self.state["messages"] for part in message["parts"]]
        return [part["data"]["state"] for part in parts if part["type"] == "data-approval"]


KINDS = {client.kind: client for client in (AGUI, AISDK)}


@contextmanager
def node():
    if not (JS / "node_modules").exists():
        options = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run([program("npm"), "install", *options], cwd=JS, check=True)
    command = [program("node"), JS / "driver.js"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield process
        finally:
            process.kill()
