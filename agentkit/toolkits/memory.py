"""Labelled blocks of text that outlast a turn. Each edit holds its block's row, so none is lost."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.db import IntegrityError
from django.utils.functional import Promise
from django.utils.translation import gettext

from agentkit.conf import settings
from agentkit.definitions.lazy_text import Text, translated
from agentkit.engine.verbs import inputs
from agentkit.exceptions import Conflict, InvalidInput, LimitExceeded, NotAllowed, suggest
from agentkit.models import AgentGroup, Conversation, MemoryBlock
from agentkit.sql import transactions
from agentkit.sql.locking import for_update
from agentkit.text import dumps, jsonable
from agentkit.toolkits.base import scope_digest

DEFAULT_LIMIT = 5000
LARGEST_LIMIT = 100_000


@dataclass(frozen=True)
class Block:
    """A block as it is first made."""

    label: str
    value: Text = ""
    description: Text = ""
    limit: int = DEFAULT_LIMIT
    read_only: bool = False

    def __post_init__(self) -> None:
        if not inputs.text(self.label, "label", 100).strip():
            raise InvalidInput(gettext("The label is empty."), field="label")
        if not (type(self.limit) is int and 0 < self.limit <= LARGEST_LIMIT):
            message = gettext("The limit must be from 1 to {limit}, not {value!r}.")
            raise InvalidInput(message.format(limit=LARGEST_LIMIT, value=self.limit), field="limit")
        for name, limit in {"label": 100, "value": self.limit, "description": 2000}.items():
            if name == "label" or not isinstance(getattr(self, name), Promise):
                object.__setattr__(self, name, inputs.text(getattr(self, name), name, limit))


def _fields_of(block: Block) -> dict[str, Any]:
    """As they are stored: lazy text is translated now, and then checked."""
    return vars(Block(**translated(vars(block))))


class Memory:
    """The blocks of one owner, conversation or group. With none of those, the tenant's own."""

    def __init__(
        self,
        *,
        owner: Any = None,
        tenant: str = "",
        conversation: Conversation | None = None,
        group: AgentGroup | None = None,
    ) -> None:
        owner_id = getattr(owner, "pk", owner)
        if conversation:
            owner_id = conversation.owner_id
            tenant = conversation.tenant
        elif group:
            owner_id = group.created_by_id
            tenant = group.tenant
        self._fields = {"owner_id": owner_id, "tenant": tenant, "conversation": conversation, "group": group}
        self.scope = scope_digest(owner_id, tenant, conversation, group)

    def blocks(self) -> list[MemoryBlock]:
        return list(MemoryBlock.objects.filter(scope=self.scope))

    def block(self, label: str) -> MemoryBlock:
        return find(self.blocks(), label)

    def _row(self, label: str) -> MemoryBlock | None:
        return MemoryBlock.objects.filter(scope=self.scope, label=inputs.text(label, "label", 100)).first()

    def create(self, block: Block, **fields: Any) -> MemoryBlock:
        if MemoryBlock.objects.filter(scope=self.scope).count() >= settings.MAX_MEMORY_BLOCKS:
            message = gettext("Memory already has {limit} blocks (MAX_MEMORY_BLOCKS).")
            raise LimitExceeded(message.format(limit=settings.MAX_MEMORY_BLOCKS))
        return self._insert(block, **fields)

    def _insert(self, block: Block, **fields: Any) -> MemoryBlock:
        try:
            with transactions.atomic():
                return MemoryBlock.objects.create(scope=self.scope, **self._fields, **_fields_of(block), **fields)
        except IntegrityError as error:
            raise Conflict(gettext("There is already a block labelled {label!r}.").format(label=block.label)) from error

    def declare(self, *blocks: Block) -> None:
        """Make the missing ones, however full the memory is."""
        existing = {block.label: block for block in self.blocks()} if blocks else {}
        for block in blocks:
            if (row := existing.get(block.label)) is None:
                with suppress(Conflict):
                    self._insert(block)
            elif block.read_only and not row.read_only:  # its owner took the label first
                row.write(**_fields_of(block), is_plain=False)

    def append(self, label: str, text: str) -> MemoryBlock:
        return append(self.block(label), text)

    def replace(self, label: str, old: str, new: str) -> MemoryBlock:
        return replace(self.block(label), old, new)

    def rewrite(self, label: str, value: str, *, version: int | None = None) -> MemoryBlock:
        return change(self.block(label), value=value, version=version)

    def get(self, key: str) -> Any:
        return value_of(block) if (block := self._row(key)) else None

    def set(self, key: str, value: Any) -> MemoryBlock:
        """Store any JSON value. A key that is the label of a block of text is refused: edit that one."""
        try:
            text = dumps(jsonable(value))
        except ValueError as error:
            message = gettext("The value must be JSON, but {error}.")
            raise InvalidInput(message.format(error=error), field="value") from error
        if self._row(key) is None:
            try:
                return self.create(Block(key, text), is_plain=True)
            except Conflict:
                pass  # someone else has just set it
        return _edit(self.block(key), lambda _: text, is_plain=True)

    def delete(self, label: str) -> None:
        if block := self._row(label):
            block.delete()


def find(blocks: list[MemoryBlock], label: str) -> MemoryBlock:
    by_label = {block.label: block for block in reversed(blocks)}
    if label not in by_label:
        message = gettext("There is no block labelled {label!r}.").format(label=label)
        raise InvalidInput(f"{message} {suggest(label, by_label)}", field="label")
    return by_label[label]


def value_of(block: MemoryBlock) -> Any:
    return json.loads(block.value) if block.is_plain else block.value


def _as_text(value: object, field: str) -> str:
    """A number or lazy text is written out, but None would be stored as the word."""
    if value is None:
        raise InvalidInput(f'`{field}` must be text, not None. For no text, pass "".', field=field)
    return str(value)


def append(block: MemoryBlock, text: str) -> MemoryBlock:
    text = _as_text(text, "text")
    return _edit(block, lambda row: f"{row.value}\n{text}" if row.value else text)


def replace(block: MemoryBlock, old: str, new: str) -> MemoryBlock:
    def replaced(row: MemoryBlock) -> str:
        if not old or (count := row.value.count(old)) != 1:
            message = gettext("The text to replace must occur once, not {count} times, in: {value}")
            raise Conflict(message.format(count=count if old else 0, value=row.value))
        return row.value.replace(old, _as_text(new, "new"))

    return _edit(block, replaced)


def change(block: MemoryBlock, *, version: int | None = None, **fields: Any) -> MemoryBlock:
    """With the `version` that was read, it refuses to overwrite an edit made since."""

    def rewritten(row: MemoryBlock) -> str:
        if version is not None and version != row.version:
            message = gettext("The block has changed. It is now version {version}: {value}")
            raise Conflict(message.format(version=row.version, value=row.value), code="changed")
        return _as_text(fields.get("value", row.value), "value")

    others = {name: value for name, value in fields.items() if name != "value"}
    return _edit(block, rewritten, is_plain=block.is_plain and "value" not in fields, **others)


def _edit(
    block: MemoryBlock, value_from: Callable[[MemoryBlock], str], *, is_plain: bool = False, **fields: Any
) -> MemoryBlock:
    with transactions.atomic():
        row = for_update(MemoryBlock.objects.all()).get(pk=block.pk)
        if row.read_only:
            raise NotAllowed(gettext("The block {label!r} is read-only.").format(label=row.label))
        if row.is_plain and not is_plain:
            raise Conflict(gettext("{label!r} is a key, which is changed by setting it.").format(label=row.label))
        if is_plain and not row.is_plain:
            raise Conflict(gettext("{label!r} is a block of text, which can't be set.").format(label=row.label))
        checked = Block(row.label, value_from(row), **{"description": row.description, "limit": row.limit, **fields})
        row.write(**vars(checked), version=row.version + 1)
    return row
