"""The official JavaScript clients, in a Node process that a test commands."""

import base64
import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.processes import program

JS = Path(__file__).parent / "js"
only_ag_ui = pytest.mark.parametrize("client", ["ag-ui", "ag-ui-0"], indirect=True)
only_ai_sdk = pytest.mark.parametrize("client", ["ai-7", "ai-6", "ai-5"], indirect=True)


class Client:
    sees_drafts = True
    headers = {}

    def __init__(self, process, headers, **options):
        self.process = process
        self.conversation = options["conversation"]
        self.commands = 0
        options |= {"kind": self.kind, "library": self.library, "headers": headers | self.headers}
        print(json.dumps(["open", options]), file=process.stdin, flush=True)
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

    def until_answering(self):
        """Until the server has begun to stream for the last command."""
        before = self.state.get("statuses", 0)
        return self.until(lambda: self.state.get("statuses", 0) > before)

    def finish(self, errors=()):
        self.until(lambda: self.state["finished"] == self.commands)
        assert self.state["errors"] == list(errors)
        assert self.state["warnings"] == []
        return self.shown

    @property
    def shown(self):
        """The client's messages, in a form that is the same for both."""
        return [item for message in self.state["messages"] for item in self.read(message) if item[1]]


class AGUI(Client):
    kind = "ag-ui"
    library = "@ag-ui/client"

    def file(self, data, name):
        source = {"type": "data", "value": base64.b64encode(data).decode(), "mimeType": "image/png"}
        return {"type": "image", "source": source, "metadata": {"filename": name}}

    def read(self, message):
        yield message["role"], message.get("content")
        for call in message.get("toolCalls", []):
            yield "call", call["function"]["name"], json.loads(call["function"]["arguments"] or "null")

    @property
    def links(self):
        contents = [each["content"] for each in self.state["messages"] if isinstance(each.get("content"), list)]
        sent = [part["source"]["value"] for parts in contents for part in parts if "source" in part]
        return sent + self._addresses_in("files")

    @property
    def sources(self):
        return self._addresses_in("sources")

    def _addresses_in(self, kind):
        activities = [each["content"] for each in self.state["messages"] if each.get("activityType") == kind]
        return [item["url"] for content in activities for item in content[kind]]

    @property
    def approvals(self):
        return [event["value"]["state"] for event in self.state.get("custom", []) if event["name"] == "approval"][-1:]


class AISDK(Client):
    kind = "ai-sdk"
    library = "ai"

    def file(self, data, name):
        url = f"data:image/png;base64,{base64.b64encode(data).decode()}"
        return {"type": "file", "mediaType": "image/png", "url": url, "filename": name}

    def read(self, message):
        for part in message["parts"]:
            if part["type"] in ("text", "reasoning"):
                yield message["role"] if part["type"] == "text" else "reasoning", part["text"]
            elif part["type"].startswith("tool-"):
                yield "call", part["type"].removeprefix("tool-"), part["input"]
                yield "tool", f"Error: {part['errorText']}" if "errorText" in part else part.get("output")

    @property
    def links(self):
        return self._addresses_in("file")

    @property
    def sources(self):
        return self._addresses_in("source-url")

    def _addresses_in(self, kind):
        return [part["url"] for each in self.state["messages"] for part in each["parts"] if part["type"] == kind]

    @property
    def approvals(self):
        parts = [part for message in self.state["messages"] for part in message["parts"]]
        return [part["data"]["state"] for part in parts if part["type"] == "data-approval"]


class AGUI0(AGUI):
    library = "ag-ui-0"


class AISDK6(AISDK):
    library = "ai-6"
    headers = {"X-AI-SDK-Version": "6"}
    sees_drafts = False


class AISDK5(AISDK6):
    library = "ai-5"
    headers = {"X-AI-SDK-Version": "5"}


KINDS = {"ag-ui": AGUI, "ag-ui-0": AGUI0, "ai-7": AISDK, "ai-6": AISDK6, "ai-5": AISDK5}


@contextmanager
def node():
    if not all((JS / "node_modules" / client.library).exists() for client in KINDS.values()):
        options = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run([program("npm"), "install", *options], cwd=JS, check=True)
    command = [program("node"), JS / "driver.js"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield process
        finally:
            process.kill()
