"""From rows to a prompt. The same rows always give the same prompt, and more rows only extend it."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, cast

from django.db.models import Q

from agentkit.blocks import Block, calls_of, text_block
from agentkit.definitions.agents import Agent
from agentkit.definitions.context import ToolContext
from agentkit.models import Attachment, Message, ModelCall, Snapshot, Turn
from agentkit.providers import PromptMessage, Request, ToolSpec, json_actions
from agentkit.text import clean, dumps

# What a picture or a PDF is taken to cost, at least, before a provider has counted it.
_FILE_TOKENS = 5000


def draft_snapshot(agent: Agent, context: ToolContext) -> Snapshot:
    parts = [agent.instructions(context) if callable(agent.instructions) else agent.instructions]
    if agent.output_type:
        parts.append(agent.output_type.instructions)
    instructions = clean("\n\n".join(str(part) for part in parts if part))
    tools: list[ToolSpec] = [
        {"name": tool.name, "description": tool.description, "parameters": tool.schema} for tool in agent.tools
    ]
    digest = hashlib.sha256(dumps([instructions, tools, agent.tool_calling]).encode()).hexdigest()
    return Snapshot(digest=digest, instructions=instructions, tools=tools, tool_calling=agent.tool_calling)


def history_of(turn: Turn) -> list[Message]:
    visible = Q(sequence__lte=turn.context_message_sequence or 0) | Q(turn=turn)
    return list(Message.objects.filter(visible, conversation=turn.conversation_id))


def state_scope(model: str, snapshot: Snapshot) -> str:
    """Opaque state goes back only to the model that wrote it, and only behind the prefix that it was bound to."""
    return hashlib.sha256(f"{model} {snapshot.digest}".encode()).hexdigest()[:16]


def assemble(history: Sequence[Message], turn: Turn, scope: str) -> list[PromptMessage]:
    results = {message.tool_execution_id: message for message in history if message.tool_execution_id}
    last_of_turn = {message.turn_id: message for message in history if message.turn_id != turn.pk}
    prompt = []
    for message in _turn_by_turn(history):
        # An unfinished reply stays only as an earlier turn's last words. A retry asks again without it.
        is_dropped = "unfinished" in message.metadata and last_of_turn.get(message.turn_id) != message
        if message.tool_execution_id or (is_dropped and message.turn_id):
            continue
        blocks = [_prepare(block, keep_state=message.state_scope == scope) for block in message.blocks]
        is_raw = message.metadata.get("sent_back") == "unreadable_action"
        prompt.append(PromptMessage("user" if message.role == Message.Role.USER else "assistant", blocks, is_raw))
        if calls := calls_of(blocks):
            prompt.append(PromptMessage("tool", [results[call["execution"]].content[0] for call in calls]))
    return prompt


def _turn_by_turn(history: Sequence[Message]) -> list[Message]:
    """Each turn's messages together, so that one added in the meantime comes after them."""
    began: dict[str | None, int] = {}
    for message in history:
        began.setdefault(message.turn_id, message.sequence)
    return sorted(history, key=lambda message: began[message.turn_id] if message.turn_id else message.sequence)


def _prepare(block: dict[str, Any], *, keep_state: bool) -> Block:
    if "state" in block and not keep_state:
        block = {key: value for key, value in block.items() if key != "state"}
    return cast(Block, block)


def replay(call: ModelCall) -> Request | None:
    """The prompt that a call was given, without opaque state or the files' bytes. None if its turn is gone."""
    if call.turn is None or call.snapshot is None:
        return None
    history = [message for message in history_of(call.turn) if message.sequence <= call.last_message_sequence]
    messages, snapshot = assemble(history, call.turn, scope="none"), call.snapshot
    request = Request(model=call.model, instructions=snapshot.instructions, tools=snapshot.tools, messages=messages)
    return json_actions.render_request(request) if snapshot.tool_calling == "json" else request


def with_files(prompt: Iterable[PromptMessage]) -> list[PromptMessage]:
    def load(block: Block) -> Block:
        if block["type"] != "file":
            return block
        try:
            return {**block, "data": Attachment.objects.get(pk=block["id"]).read()}
        except (Attachment.DoesNotExist, FileNotFoundError):
            return text_block(f"[The file {dumps(block['name'])} is no longer available.]")

    return [replace(message, blocks=list(map(load, message.blocks))) for message in prompt]


def size_of(snapshot: Snapshot, prompt: Iterable[PromptMessage]) -> int:
    """The prompt's bytes. No token is shorter than a byte, so this also bounds its tokens."""
    size = len(dumps([snapshot.instructions, snapshot.tools]).encode())
    for block in (block for message in prompt for block in message.blocks):
        size += len(dumps(block).encode())
        if block["type"] == "file":
            is_text = block["media_type"].startswith("text/")
            size += block["size"] if is_text else _FILE_TOKENS + block["size"] // 100
    return size
