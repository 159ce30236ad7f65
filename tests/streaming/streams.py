"""Reading a turn's stream as a client does."""

import json

from agentkit.streaming.events import Event


def blocks_of(chunks):
    """The fields of each server-sent event that has data."""
    pending = b""
    for chunk in chunks:
        *whole, pending = (pending + chunk).split(b"\n\n")
        for block in whole:
            fields = dict(line.split(": ", 1) for line in block.decode().split("\n") if not line.startswith(":"))
            if "data" in fields:
                yield fields


def events_of(chunks):
    return (Event(block["id"], block["event"], json.loads(block["data"])) for block in blocks_of(chunks))


def view(events):
    """What a client ends up with, however the text was cut into pieces."""
    shown = []
    reply = {}
    for event in events:
        if event.type.endswith("_delta"):
            reply[event.type] = reply.get(event.type, "") + event.data["text"]
            continue
        if event.type == "message":
            shown += sorted(reply.items())
        if event.type in ("message", "reset"):
            reply = {}
        if event.type != "reset":
            shown.append((event.type, event.data))
    return shown + sorted(reply.items())


def types(events):
    return [event.type for event in events]


class Stream:
    def __init__(self, chunks, close):
        self.unread = events_of(chunks)
        self.close = close
        self.events = []

    def until(self, condition):
        while not condition():
            event = next(self.unread, None)
            assert event, f"the stream ended early, after {types(self.events)}"
            self.events.append(event)
        return self.events

    def until_text(self, text):
        return self.until(lambda: view(self.events)[-1:] == [("text_delta", text)])

    def until_type(self, kind):
        return self.until(lambda: kind in types(self.events))

    def to_end(self):
        self.events += self.unread
        return self.events


def chunks_of(response):
    return (json.loads(block["data"]) for block in blocks_of(response.streaming_content) if block["data"] != "[DONE]")
