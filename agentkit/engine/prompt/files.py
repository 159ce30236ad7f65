"""Loading the bytes of a prompt's files, just before it is sent."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from agentkit.blocks import Block, text_block
from agentkit.engine.turn_context import project_code
from agentkit.models import Attachment, Turn
from agentkit.providers import PromptMessage
from agentkit.sql import pools
from agentkit.text import dumps, utf8_slice


def with_files(prompt: Sequence[PromptMessage], turn: Turn, files: dict[str, bytes | None]) -> list[PromptMessage]:
    """The prompt with its files' bytes. `files` keeps what has been read, and None for a file that has gone."""

    def load(block: Block) -> Block:
        if block["type"] != "file" or "data" in block:
            return block
        if (data := files[block["id"]]) is None:
            return text_block(f"[The file {dumps(block['name'])} is no longer available.]")
        return {**block, "data": utf8_slice(data, *block["part"]) if "part" in block else data}

    holders = {index: m for index, m in enumerate(prompt) if m.role == "user" and _has_files(m)}
    blocks = (block for message in holders.values() for block in message.blocks)
    wanted = {block["id"] for block in blocks if block["type"] == "file" and "data" not in block}
    if unread := wanted - files.keys():
        files.update(_read_files(unread, turn))
    loaded = list(prompt)
    for index, message in holders.items():
        loaded[index] = replace(message, blocks=list(map(load, message.blocks)))
    return loaded


def _read_files(ids: set[str], turn: Turn) -> dict[str, bytes | None]:
    found: dict[str, bytes | None] = dict.fromkeys(ids)
    attachments = Attachment.objects.in_bulk(ids)
    for attachment in attachments.values():
        _ = attachment.staged_bytes  # now, since a tenant's role may not read the engine's tables
    pools.release()  # storage may be slow
    with project_code(turn):  # it may be a tenant's own
        for attachment in attachments.values():
            with suppress(FileNotFoundError):
                found[attachment.pk] = attachment.read()
    return found


def _has_files(message: PromptMessage) -> bool:
    return any(block["type"] == "file" for block in message.blocks)
