"""Recorded conversations with an airline's customers. They are not in this repository: EPISODES names their folder."""

import json
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.support.processes import ROOT

FOLDER = Path(os.environ.get("EPISODES") or ROOT.parent / "shared" / "episodes").resolve()
CONVERSATIONS = FOLDER / "airline.jsonl"
INSTRUCTIONS = FOLDER / "instructions.md"

# No reply to an episode's last message was recorded. Its prompt is checked like any other, and answered with this.
CLOSING_LINE = "[The recording ends here.]"


def is_write(tool_name):
    return tool_name.startswith(("book_", "cancel_", "send_", "update_"))


@dataclass(frozen=True)
class RecordedCall:
    label: str  # unique among all episodes, so a row that bears it tells which call left it
    name: str
    arguments: dict
    result: str

    @property
    def is_refused(self):
        return self.result.startswith("Error")


@dataclass(frozen=True)
class RecordedTurn:
    input: str
    answer: str


class Episode:
    def __init__(self, id, messages):
        self.id = id
        self.messages = [*messages, {"role": "assistant", "content": CLOSING_LINE}]
        self.calls = list(self._read_calls())
        self.writes = [call for call in self.calls if is_write(call.name)]
        self.turns = list(self._read_turns())
        self.reply_positions = [index for index, each in enumerate(self.messages) if each["role"] == "assistant"]

    def __str__(self):
        return f"episode {self.id}"

    def _read_calls(self):
        for position, message in enumerate(self.messages):
            for result_position, call in enumerate(message.get("tool_calls", []), position + 1):
                yield RecordedCall(
                    label=f"{self}, message {result_position}",
                    name=call["function"]["name"],
                    arguments=json.loads(call["function"]["arguments"]),
                    result=self.messages[result_position]["content"],
                )

    def _read_turns(self):
        inputs = [each for each in self.messages if each["role"] == "user"]
        answers = [each for each in self.messages if each["role"] == "assistant" and "tool_calls" not in each]
        for asked, answered in zip(inputs, answers, strict=True):
            yield RecordedTurn(asked["content"], answered["content"])


@cache
def episodes_by_id():
    with CONVERSATIONS.open(encoding="utf-8") as lines:
        episodes = [Episode(**json.loads(line)) for line in lines]
    return {episode.id: episode for episode in episodes}


@cache
def instructions():
    return INSTRUCTIONS.read_text(encoding="utf-8")
