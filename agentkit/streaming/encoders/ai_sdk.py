"""The Vercel AI SDK's UI message stream. A turn is one message, and each model reply a step of it."""

import re
from collections.abc import Iterator

from agentkit.conf import settings
from agentkit.exceptions import ConfigurationError
from agentkit.streaming.encoders.base import Chunk, ChunkEncoder, LinkTo, data_line
from agentkit.streaming.events import Event

# The client must not try to run a tool until `render_pause` asks it to.
_OURS = {"providerExecuted": True}

Version = tuple[int, ...]  # of the `ai` package. (7,) stands for the newest 7.
NEWEST = (7,)
# A client fails on a type of chunk that it doesn't know, and early ones on a field too.
_SINCE_FINISH_REASON = (5, 0, 92)
_SINCE_RESET_STEP = (7, 0, 70)


def parse_version(text: str) -> Version | None:
    found = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]{1,6}){0,2})(?:-\S+)?", text)
    return tuple(map(int, found[1].split("."))) if found else None


def configured_version() -> Version:
    """That of a client that doesn't state its own."""
    if version := parse_version(settings.AI_SDK_VERSION):
        return version
    raise ConfigurationError(
        f'AGENTKIT["AI_SDK_VERSION"] must be a version of the `ai` package, such as "5" or "7.0.12", '
        f"not {settings.AI_SDK_VERSION!r}."
    )


class AISDKEncoder(ChunkEncoder):
    headers = {"x-vercel-ai-ui-message-stream": "v1"}

    def __init__(self, turn_id: str, version: Version, link_to: LinkTo) -> None:
        super().__init__(can_take_back=version >= _SINCE_RESET_STEP[: len(version)])
        # A bare 5 may be an early one, and loses little without the reason.
        self.finish_reason = {"finishReason": "stop"} if version >= _SINCE_FINISH_REASON else {}
        self.turn_id = turn_id
        self.link_to = link_to
        self.parts = 0
        self.in_step = self.has_replied = False

    def opening(self) -> str:
        return data_line({"type": "start", "messageId": self.turn_id})

    def encode(self, batch: list[Event]) -> str:
        return super().encode(batch) + ("data: [DONE]\n\n" if self.is_finished else "")

    def _step(self) -> Iterator[Chunk]:
        if self.has_replied:
            yield {"type": "finish-step"}
        if self.has_replied or not self.in_step:
            yield {"type": "start-step"}
        self.in_step = True
        self.has_replied = False

    def render_pause(self) -> Iterator[Chunk]:
        if not self.client_calls:
            return
        self.is_finished = True
        for wait in self.client_calls.values():
            call = {"toolCallId": wait["id"], "toolName": wait["name"], "input": wait["arguments"] or {}}
            yield {"type": "tool-input-available", **call, "providerExecuted": False}
        if self.in_step:
            yield {"type": "finish-step"}
        yield {"type": "finish", **dict.fromkeys(self.finish_reason, "tool-calls")}

    def render_start(self, channel: str) -> Iterator[Chunk]:
        yield from self._step()
        self.parts += 1
        yield {"type": f"{channel}-start", "id": str(self.parts)}

    def render_delta(self, channel: str, text: str) -> Chunk:
        return {"type": f"{channel}-delta", "id": str(self.parts), "delta": text}

    def render_end(self, channel: str) -> Iterator[Chunk]:
        yield {"type": f"{channel}-end", "id": str(self.parts)}

    def on_reset(self, data: Chunk) -> Iterator[Chunk]:
        yield {"type": "reset-step"}

    def on_message(self, data: Chunk) -> Iterator[Chunk]:
        if data["role"] == "assistant":
            yield from self._step()
            self.has_replied = True

    def on_tool_call(self, data: Chunk) -> Iterator[Chunk]:
        call = {"toolCallId": data["id"], "toolName": data["name"], "input": data["arguments"] or {}}
        yield {"type": "tool-input-available", **call, **_OURS}

    def on_tool_result(self, data: Chunk) -> Iterator[Chunk]:
        if error := data["error"]:
            yield {"type": "tool-output-error", "toolCallId": data["id"], "errorText": error["message"], **_OURS}
        else:
            yield {"type": "tool-output-available", "toolCallId": data["id"], "output": data["result"], **_OURS}

    def on_tool_output(self, data: Chunk) -> Iterator[Chunk]:
        for file in data["files"]:
            # The SDK's chunk has no field for a name, and early clients refuse one that they don't know.
            yield {"type": "file", "url": self.link_to(file["id"]), "mediaType": file["media_type"]}
        for number, source in enumerate(data["sources"]):
            named = {"sourceId": f"{data['id']}-{number}", "title": source["title"]}
            if source["url"]:
                yield {"type": "source-url", **named, "url": source["url"]}
            else:
                yield {"type": "source-document", **named, "mediaType": "text/plain"}
        if data["files"]:
            files = [file | {"url": self.link_to(file["id"])} for file in data["files"]]
            yield {"type": "data-files", "id": data["id"], "data": files}

    def on_approval(self, data: Chunk) -> Iterator[Chunk]:
        # Not the SDK's own approval parts, whose answers come back inside a history that anyone can write.
        yield {"type": "data-approval", "id": data["id"], "data": data}

    def on_wait(self, data: Chunk) -> Iterator[Chunk]:
        yield {"type": "data-wait", "id": data["id"], "data": data}

    def on_status(self, data: Chunk) -> Iterator[Chunk]:
        yield {"type": "data-status", "data": data, "transient": True}

    def on_done(self, data: Chunk) -> Iterator[Chunk]:
        self.is_finished = True
        if self.in_step:
            yield {"type": "finish-step"}
        if data["status"] == "completed":
            if data["output_data"] is not None:
                yield {"type": "data-output", "data": data["output_data"]}
            yield {"type": "finish", **self.finish_reason}
        elif data["status"] == "cancelled":
            yield {"type": "abort"}
        else:
            yield {"type": "error", "errorText": data["error"]["message"]}
