from collections.abc import Sequence
from typing import Any, Literal

from django.db import transaction

from agentkit.definitions.context import ToolContext
from agentkit.definitions.toolkit import Toolkit
from agentkit.exceptions import ConfigurationError
from agentkit.models import Conversation, MemoryBlock
from agentkit.sql import database, transactions
from agentkit.text import dumps
from agentkit.toolkits import memory
from agentkit.toolkits.base import store_tool, top_conversation_id
from agentkit.toolkits.memory import Block, Memory

# In characters. No summary can shrink this part of a prompt, so beyond it blocks are only listed.
MOST_SHOWN = 50_000


class MemoryTools(Toolkit):
    """Shows an agent the owner's or the conversation's memory, and lets it edit that. `blocks` are made if missing."""

    def __init__(
        self, *blocks: Block, scope: Literal["owner", "conversation"] = "owner", prefix: str = "memory"
    ) -> None:
        if scope not in ("owner", "conversation"):
            raise ConfigurationError(f'MemoryTools needs "owner" or "conversation" as its scope, not {scope!r}.')
        self.declared: Sequence[Block] = blocks
        self.scope = scope
        self.prefix = prefix
        writers = (self.append, self.replace, self.rewrite, self.set)
        self.tools = [
            *(store_tool(f"{prefix}_{method.__name__}", method, "atomic") for method in writers),
            store_tool(f"{prefix}_get", self.get, "read"),
        ]

    def memory(self, context: ToolContext) -> Memory:
        # Conversations with no owner must not share one memory.
        if self.scope == "owner" and context.user is not None:
            return Memory(owner=context.user, tenant=context.tenant)
        return Memory(conversation=Conversation.objects.get(pk=top_conversation_id(context)))

    def blocks(self, context: ToolContext) -> list[MemoryBlock]:
        return self.memory(context).blocks()

    def notes(self, context: ToolContext) -> str:
        lines = []
        room = MOST_SHOWN
        for block in sorted(self._declared_blocks(context), key=lambda block: block.is_plain):
            about = {"description": block.description, "limit": block.limit, "read_only": block.read_only}
            line = dumps({"label": block.label, **about, "version": block.version, "value": memory.value_of(block)})
            if len(line) > room:
                line = dumps({"label": block.label, "version": block.version, "read_with": f"{self.prefix}_get"})
            lines.append(line)
            room -= len(line)
        heading = f"Your memory as this turn began, edited with the {self.prefix}_ tools:"
        return "\n".join([heading, *lines]) if lines else ""

    def declare(self, context: ToolContext) -> None:
        self.memory(context).declare(*self.declared)

    def _declared_blocks(self, context: ToolContext) -> list[MemoryBlock]:
        if not context.conversation.is_replay:
            self.declare(context)
            return self.blocks(context)
        with transactions.atomic():  # it is shown those that would be made, and makes none
            self.declare(context)
            blocks = self.blocks(context)
            transaction.set_rollback(True, database.connection().alias)
        return blocks

    def _to_edit(self, context: ToolContext, label: str) -> MemoryBlock:
        if context.conversation.is_replay:  # they are rolled back with the edit
            self.declare(context)
        return memory.find(self.blocks(context), label)

    def append(self, ctx: ToolContext, label: str, text: str) -> dict[str, Any]:
        """Add a line to a block of memory."""
        return _receipt(memory.append(self._to_edit(ctx, label), text))

    def replace(self, ctx: ToolContext, label: str, old: str, new: str) -> dict[str, Any]:
        """Replace one exact piece of text in a block of memory. To remove it, make `new` empty."""
        return _receipt(memory.replace(self._to_edit(ctx, label), old, new))

    def rewrite(self, ctx: ToolContext, label: str, value: str, version: int) -> dict[str, Any]:
        """Replace all of a block of memory. `version` is that of the text that you last saw."""
        return _receipt(memory.change(self._to_edit(ctx, label), value=value, version=version))

    def set(self, ctx: ToolContext, key: str, value: str) -> str:
        """Remember a value under a key."""
        self.memory(ctx).set(key, value)
        return "Stored."

    def get(self, ctx: ToolContext, key: str) -> Any:
        """The value under a key or label, or null."""
        return next((memory.value_of(block) for block in self.blocks(ctx) if block.label == key), None)


def _receipt(block: MemoryBlock) -> dict[str, Any]:
    # With the text, since another's edit may have come between: a rewrite at this version must have seen that.
    return {"version": block.version, "value": block.value}
