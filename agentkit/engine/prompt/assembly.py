"""From rows to a prompt. The same rows always give the same prompt, and more rows only extend it."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, cast

from agentkit.blocks import Block, calls_of, text_block, text_of
from agentkit.engine.prompt import authors, summary_prompt
from agentkit.engine.prompt.history import history_of
from agentkit.models import Message, ModelCall, Snapshot, Turn
from agentkit.providers import PromptMessage, Request, json_actions

_IMAGES_FOLLOW = "[This is not from the user. These are the images among the files of the tool results above.]"


def state_scope(model: str, snapshot: Snapshot, history: Sequence[Message]) -> str:
    """Opaque state goes back only to the model that wrote it, and only behind the prefix that it was bound to."""
    changes = [message.pk for message in history if message.kind == Message.Kind.SUMMARY or message.is_omission]
    return hashlib.sha256(f"{model} {snapshot.digest} {changes}".encode()).hexdigest()[:16]


class Assembler:
    """Builds a turn's prompts, each from the one before, so that step 100 costs no more than step 1."""

    def __init__(self) -> None:
        self._scope = ""
        self._count = 0
        self._messages: list[PromptMessage] = []

    def request_for(self, snapshot: Snapshot, history: Sequence[Message], turn: Turn, scope: str) -> dict[str, Any]:
        """A `Request`'s prompt fields. While the scope stays the same, the history may only have grown."""
        if scope != self._scope:
            self._scope = scope
            self._count = 0
            notes = authors.without_marks(snapshot.notes)
            self._messages = [PromptMessage("user", [text_block(notes)])] if notes else []
        self._messages = self._messages + _assemble(history[self._count :], turn, scope)
        self._count = len(history)
        return {"instructions": snapshot.instructions, "tools": snapshot.tools, "messages": self._messages}


def _assemble(history: Sequence[Message], turn: Turn, scope: str) -> list[PromptMessage]:
    results = {message.tool_execution_id: message for message in history if message.tool_execution_id}
    last_of_turn = {message.turn_id: message for message in history if message.turn_id != turn.pk}
    prompt = []
    for message in _turn_by_turn(history):
        # An unfinished reply stays only as an earlier turn's last words. A retry asks again without it.
        metadata = message.engine_metadata
        is_dropped = metadata.unfinished is not None and last_of_turn.get(message.turn_id) != message
        if message.tool_execution_id or is_dropped or message.is_omission or not authors.is_for_model(message):
            continue
        blocks = [_prepare(block, keep_state=message.state_scope == scope) for block in authors.blocks_of(message)]
        if message.kind == Message.Kind.SUMMARY:
            blocks = [text_block(summary_prompt.LEAD_IN + text_of(blocks))]
        is_raw = metadata.sent_back == "unreadable_action"
        prompt.append(PromptMessage("user" if message.role == Message.Role.USER else "assistant", blocks, is_raw))
        if calls := calls_of(blocks):
            prompt += _results([authors.blocks_of(results[call["execution"]]) for call in calls])
    return prompt


def _results(contents: list[list[Block]]) -> list[PromptMessage]:
    """Each content is a result, and then any images that came with it."""
    messages = [PromptMessage("tool", [result for result, *_ in contents])]
    if images := [image for _, *images in contents for image in images]:
        messages.append(PromptMessage("user", [text_block(_IMAGES_FOLLOW), *images], is_from_tools=True))
    return messages


def _turn_by_turn(history: Sequence[Message]) -> list[Message]:
    """The summary, then each turn's messages together, so that one added in the meantime comes after them."""
    began: dict[str | None, int] = {}
    for message in history:
        began.setdefault(message.turn_id, message.sequence)

    def position(message: Message) -> int:
        if message.kind == Message.Kind.SUMMARY:
            return 0
        return began[message.turn_id] if message.turn_id else message.sequence

    return sorted(history, key=position)


def _prepare(block: Mapping[str, Any], *, keep_state: bool) -> Block:
    if "state" in block and not keep_state:
        block = {key: value for key, value in block.items() if key != "state"}
    return cast(Block, block)


def prompt_of(model_call: ModelCall) -> Request | None:
    """The prompt that a model call was given, without opaque state or the files' bytes. None if its turn is gone."""
    if model_call.turn is None or model_call.snapshot is None:
        return None
    history = history_of(model_call.turn, model_call.last_message_sequence)
    if model_call.summary:
        return Request(model=model_call.model, **summary_prompt.request_for(history, model_call.summary))
    request = Request(
        model=model_call.model, **Assembler().request_for(model_call.snapshot, history, model_call.turn, scope="none")
    )
    return json_actions.render_request(request) if model_call.snapshot.tool_calling == "json" else request
