"""From rows to a prompt. The same rows always give the same prompt, and more rows only extend it."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from django.db.models import Q, QuerySet

from agentkit.blocks import Block, calls_of, text_block
from agentkit.engine import summaries, summary_prompt, withholding
from agentkit.engine.turn_context import project_code
from agentkit.models import Attachment, Message, ModelCall, Snapshot, Turn
from agentkit.models.prepared import Prepared
from agentkit.providers import PromptMessage, Request, json_actions
from agentkit.sql import pools
from agentkit.text import dumps, utf8_slice


def _visible(conversation_id: str, turn_id: str, context: int, through: int) -> QuerySet[Message]:
    rows = Message.objects.filter(conversation=conversation_id, sequence__lte=through)
    return rows.filter(Q(sequence__lte=context) | Q(turn=turn_id))


_VISIBLE = Prepared(Message, _visible)


def history_of(turn: Turn, through: int = 2**31 - 1) -> list[Message]:
    """What a turn sees: what came before it and its own messages, less those that a summary stands for."""
    bounds = (turn.conversation_id, turn.pk, turn.context_message_sequence or 0, through)
    if turn.conversation.has_summaries and (summary := _visible(*bounds).filter(kind=Message.Kind.SUMMARY).last()):
        history = list(_visible(*bounds).filter(summaries.uncovered(summary, turn)))
    else:
        history = _VISIBLE(*bounds).fetch()
    return withholding.apply(history, turn) if turn.sequence > 1 else history


def state_scope(model: str, snapshot: Snapshot, history: Sequence[Message]) -> str:
    """Opaque state goes back only to the model that wrote it, and only behind the prefix that it was bound to."""
    changes = [message.pk for message in history if message.kind == Message.Kind.SUMMARY or message.is_omission]
    return hashlib.sha256(f"{model} {snapshot.digest} {changes}".encode()).hexdigest()[:16]


class Assembler:
    """Builds a turn's prompts, each from the one before, so that step 100 costs no more than step 1."""

    def __init__(self) -> None:
        self._scope, self._count = "", 0
        self._messages: list[PromptMessage] = []

    def request_for(self, snapshot: Snapshot, history: Sequence[Message], turn: Turn, scope: str) -> dict[str, Any]:
        """A `Request`'s prompt fields. While the scope stays the same, the history may only have grown."""
        if scope != self._scope:
            self._scope, self._count = scope, 0
            self._messages = [PromptMessage("user", [text_block(snapshot.notes)])] if snapshot.notes else []
        self._messages = self._messages + _assemble(history[self._count :], turn, scope)
        self._count = len(history)
        return {"instructions": snapshot.instructions, "tools": snapshot.tools, "messages": self._messages}


def _assemble(history: Sequence[Message], turn: Turn, scope: str) -> list[PromptMessage]:
    results = {message.tool_execution_id: message for message in history if message.tool_execution_id}
    last_of_turn = {message.turn_id: message for message in history if message.turn_id != turn.pk}
    prompt = []
    for message in _turn_by_turn(history):
        # An unfinished reply stays only as an earlier turn's last words. A retry asks again without it.
        is_dropped = "unfinished" in message.engine_metadata and last_of_turn.get(message.turn_id) != message
        if message.tool_execution_id or is_dropped or message.is_omission:
            continue
        blocks = [_prepare(block, keep_state=message.state_scope == scope) for block in message.blocks]
        if message.kind == Message.Kind.SUMMARY:
            blocks = [text_block(summary_prompt.LEAD_IN + message.text)]
        is_raw = message.engine_metadata.get("sent_back") == "unreadable_action"
        prompt.append(PromptMessage("user" if message.role == Message.Role.USER else "assistant", blocks, is_raw))
        if calls := calls_of(blocks):
            prompt.append(PromptMessage("tool", [results[call["execution"]].content[0] for call in calls]))
    return prompt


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


def _prepare(block: dict[str, Any], *, keep_state: bool) -> Block:
    if "state" in block and not keep_state:
        block = {key: value for key, value in block.items() if key != "state"}
    return cast(Block, block)


def replay(call: ModelCall) -> Request | None:
    """The prompt that a call was given, without opaque state or the files' bytes. None if its turn is gone."""
    if call.turn is None or call.snapshot is None:
        return None
    history = history_of(call.turn, call.last_message_sequence)
    if call.summary:
        return Request(model=call.model, **summary_prompt.request_for(history, call.summary))
    request = Request(model=call.model, **Assembler().request_for(call.snapshot, history, call.turn, scope="none"))
    return json_actions.render_request(request) if call.snapshot.tool_calling == "json" else request


def with_files(prompt: Sequence[PromptMessage], turn: Turn, files: dict[str, bytes | None]) -> list[PromptMessage]:
    """The prompt with its files' bytes. `files` keeps what has been read, and None for a file that has gone."""

    def load(block: Block) -> Block:
        if block["type"] != "file":
            return block
        if (data := files[block["id"]]) is None:
            return text_block(f"[The file {dumps(block['name'])} is no longer available.]")
        return {**block, "data": utf8_slice(data, *block["part"]) if "part" in block else data}

    holders = {index: m for index, m in enumerate(prompt) if m.role == "user" and _has_files(m)}
    wanted = {block["id"] for m in holders.values() for block in m.blocks if block["type"] == "file"}
    if unread := wanted - files.keys():
        files.update(_read_files(unread, turn))
    loaded = list(prompt)
    for index, message in holders.items():
        loaded[index] = replace(message, blocks=list(map(load, message.blocks)))
    return loaded


def _read_files(ids: set[str], turn: Turn) -> dict[str, bytes | None]:
    found: dict[str, bytes | None] = dict.fromkeys(ids)
    attachments = Attachment.objects.in_bulk(ids)
    pools.release()  # storage may be slow
    with project_code(turn):  # it may be a tenant's own
        for attachment in attachments.values():
            with suppress(FileNotFoundError):
                found[attachment.pk] = attachment.read()
    return found


def _has_files(message: PromptMessage) -> bool:
    return any(block["type"] == "file" for block in message.blocks)
