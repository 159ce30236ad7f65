"""The loopback model. It holds each prompt against the recording, and gives the reply that was recorded next."""

import json
from copy import deepcopy

from tests.support.provider import Call, Raw, Reply

# agentkit/providers/history.py changes two things on purpose, since providers refuse them. Nothing else may differ.
#   1. An empty result reads as below.
#   2. A call whose id was used before gets a new one: see `_id_of`.
EMPTY_RESULT = "(no output)"


class RecordedModel:
    def __init__(self, episodes, instructions):
        # Some episodes begin with the same words, so each conversation asks for a model named after its episode.
        self.episodes = {episode.id: episode for episode in episodes}
        self.system_message = {"role": "system", "content": instructions}
        self.matched = []  # the episode's id and the reply's position, for each prompt that was as recorded
        self.mismatches = []
        self.new_ids = {}

    def reply(self, prompt):
        episode = self.episodes[prompt.body["model"]]
        messages = prompt.body["messages"]
        if difference := self._difference(episode, messages):
            self.mismatches.append(f"{episode}, {difference}")
            return Raw(400, {"error": {"message": "The prompt is not the recorded one."}})
        position = len(messages) - 1  # less the system message
        self.matched.append((episode.id, position))
        return reply_from(episode.messages[position])

    def _difference(self, episode, messages):
        if len(messages) - 1 not in episode.reply_positions:
            return f"a prompt of {len(messages)} messages: the recording has no reply there"
        expected = [self.system_message, *self._expected_history(episode, messages[1:])]
        for position, (sent, recorded) in enumerate(zip(messages, expected, strict=True), -1):
            if sent != recorded:
                where = "the system message" if position < 0 else f"message {position}"
                return f"{where}: {where_they_part(sent, recorded)}"
        return None

    def _expected_history(self, episode, history):
        used_ids = set()
        unanswered_ids = []
        for position, sent in enumerate(history):
            message = deepcopy(episode.messages[position])
            for call, sent_call in zip(message.get("tool_calls", []), sent.get("tool_calls", []), strict=False):
                if call["id"] in used_ids:
                    call["id"] = self._id_of((episode.id, position, call["id"]), sent_call)
                used_ids.add(call["id"])
                unanswered_ids.append(call["id"])
            if message["role"] == "tool" and unanswered_ids:
                message["tool_call_id"] = unanswered_ids.pop(0)
                message["content"] = message["content"] or EMPTY_RESULT
            yield message

    def _id_of(self, reuse, sent_call):
        """Any id will do, if later prompts keep to it. `wire.Prompt` has already refused one that is not unique."""
        return self.new_ids.setdefault(reuse, sent_call["id"])


def reply_from(message):
    calls = [Call(id=call["id"], **call["function"]) for call in message.get("tool_calls", [])]
    pieces = [message["content"]] if message["content"] else []
    return Reply(pieces, calls, delay=0.005)  # slow enough for a kill to find requests under way


def where_they_part(sent, recorded):
    texts = [json.dumps(message, sort_keys=True) for message in (sent, recorded)]
    first = next(index for index, (ours, theirs) in enumerate(zip(*texts, strict=False)) if ours != theirs)
    start = max(first - 20, 0)
    excerpt = slice(start, start + 80)
    return f"sent `{texts[0][excerpt]}`, recorded `{texts[1][excerpt]}`"
