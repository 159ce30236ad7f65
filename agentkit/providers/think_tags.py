"""Reasoning that a model writes at the start of its text, as in `<think>draft</think>answer`."""

import re
from collections.abc import Iterator
from itertools import islice

from agentkit.blocks import Block
from agentkit.providers.protocol import Channel
from agentkit.text import dumps, find_json

_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_LONGEST = max(map(len, _TAGS))
_ANY_CASE = re.IGNORECASE | re.ASCII
_OPENING = re.compile("|".join(map(re.escape, _TAGS)), _ANY_CASE)
_NOT_BLANK = re.compile(r"\S|\Z")
_CLOSING = re.compile("|".join(map(re.escape, _TAGS.values())), _ANY_CASE)
# Bounded, since each one that is looked at means reading the text before it again.
_MOST_MENTIONS = 10


class Splitter:
    """Sorts text into channels as it arrives. It holds back only blanks at the start, and what may be half a tag."""

    def __init__(self) -> None:
        self._closing = ""  # the tag that ends the reasoning which we are in
        self._held = ""
        self._blanks: list[str] = []
        self._has_opened = self._has_reasoned = self._is_answering = False

    def feed(self, text: str) -> Iterator[tuple[Channel, str]]:
        text = self._held + text
        self._held = ""
        position = 0
        while position < len(text) and not self._is_answering:
            if self._closing:
                reasoning, position = self._read_reasoning(text, position)
                if reasoning := reasoning if self._has_reasoned else reasoning.lstrip():
                    self._has_reasoned = True
                    yield "reasoning", reasoning
            else:
                position = self._read_opening(text, position)
        if self._is_answering:
            yield "text", self._take_blanks() + text[position:]

    def finish(self) -> Iterator[tuple[Channel, str]]:
        if rest := self._take_blanks() + self._held:
            yield "reasoning" if self._closing else "text", rest

    def _take_blanks(self) -> str:
        blanks = self._blanks
        self._blanks = []
        return "" if self._has_opened else "".join(blanks)

    def _read_opening(self, text: str, position: int) -> int:
        start = next(_NOT_BLANK.finditer(text, position)).start()
        self._blanks.append(text[position:start])
        if opening := _OPENING.match(text, start):
            self._closing = _TAGS[opening[0].lower()]
            self._has_opened = True
            return opening.end()
        head = text[start : start + _LONGEST]
        if any(tag.startswith(head.lower()) for tag in _TAGS):
            self._held = head
            return len(text)
        self._is_answering = True
        return start

    def _read_reasoning(self, text: str, position: int) -> tuple[str, int]:
        if closing := re.compile(re.escape(self._closing), _ANY_CASE).search(text, position):
            self._closing = ""
            return text[position : closing.start()], closing.end()
        starts = range(max(position, len(text) - len(self._closing)), len(text) + 1)
        end = next(start for start in starts if self._closing.startswith(text[start:].lower()))
        self._held = text[end:]
        return text[position:end], len(text)


def separate(blocks: list[Block]) -> list[Block]:
    """The blocks, with the reasoning that leads their text moved into a block of its own."""
    whole = "".join(block["text"] for block in blocks if block["type"] == "text")
    reasoning, answer = _split(whole)
    if not (to_cut := len(whole) - len(answer)):
        return blocks
    separated: list[Block] = []
    for block in blocks:
        if block["type"] != "text" or not to_cut:
            separated.append(block)
            continue
        if reasoning:
            separated.append({"type": "reasoning", "text": reasoning})
            reasoning = ""
        rest = block["text"][to_cut:]
        to_cut = max(to_cut - len(block["text"]), 0)
        if rest or "state" in block:
            separated.append({**block, "text": rest})
    return separated


def _split(text: str) -> tuple[str, str]:
    """The reasoning, and the answer, which is always the end of `text`."""
    splitter = Splitter()
    pieces: dict[Channel, list[str]] = {"reasoning": [], "text": []}
    for channel, piece in (*splitter.feed(text), *splitter.finish()):
        pieces[channel].append(piece)
    reasoning = "".join(pieces["reasoning"])
    answer = "".join(pieces["text"])
    # Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
    for closing in islice(_CLOSING.finditer(answer), _MOST_MENTIONS):
        before = answer[: closing.start()]
        after = answer[closing.end() :]
        if not _is_mention(before, after):
            return f"{reasoning}\n{before}".strip(), after.lstrip()
    return reasoning, answer


def without_drafts(text: str) -> str:
    """The part of an answer to take data from. Any tag that is left counts here, unless it is in the data."""

    def has_tags(text: str) -> bool:
        return bool(_OPENING.search(text) or _CLOSING.search(text))

    if not has_tags(text) or any(has_tags(dumps(value)) for value in find_json(text)):
        return text
    return _OPENING.split(_CLOSING.split(text)[-1], maxsplit=1)[0]


def _is_mention(before: str, after: str) -> bool:
    """Whether the closing tag between these is part of what an answer says."""
    line = before.rpartition("\n")[2]
    rest_of_line = after.partition("\n")[0]
    is_paired = any(tag.removesuffix(">") in before.lower() for tag in _TAGS)  # it may have attributes
    is_in_code = before.count("`") % 2 == 1 and "`" in after
    is_in_string = line.replace('\\"', "").count('"') % 2 == 1 and '"' in rest_of_line
    if is_paired or is_in_code or is_in_string:
        return True
    if not line and after.startswith("\n\n") and after.strip():  # just as the templates lay it out
        return False
    if after.lstrip().startswith(("{", "```")):  # a sentence about the tag would not go on with data
        return False
    is_introduced = before.rstrip().endswith((":", "(", "[", "\u201c", "\u2018", "«"))
    follows_a_word = line.endswith(" ") and re.match(r"[\w,]", line.rstrip()[-1:]) is not None
    begins_a_sentence = not line[-1:].strip() and after.startswith(" ") and after[1:2].islower()
    is_punctuated = after.startswith((".", ",", ";", ":", "?", "!", ")", "'", "\u201d", "\u2019"))
    is_emphasised = before.endswith("*") and after.startswith("*")
    return is_introduced or follows_a_word or begins_a_sentence or is_punctuated or is_emphasised
