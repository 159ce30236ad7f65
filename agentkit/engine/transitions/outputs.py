"""Storing a tool's files and sources, in the commit that records its result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from agentkit.blocks import Original
from agentkit.definitions.registry import BUILT_PREFIX
from agentkit.definitions.tool_output import StoredSource
from agentkit.models import Attachment, Conversation, ToolExecution
from agentkit.models.attachment import FilePart
from agentkit.models.engine_keys import GivenFile, OutputParts

ANY_BYTES = "application/octet-stream"


@dataclass(frozen=True)
class OutputFile:
    name: str
    media_type: str
    data: bytes = field(repr=False)
    for_model: Original | None = None  # what an image is once it has been made fit for providers


def store(execution: ToolExecution, files: Sequence[OutputFile], sources: Sequence[StoredSource]) -> Any:
    """Returns the execution's `output`. `file_moving` later takes the files' bytes from the database to storage."""
    if not (files or sources):
        return None
    is_hidden = execution.private or _is_out_of_sight(execution.turn.conversation)
    attachments = [_stage(execution, position, file, private=is_hidden) for position, file in enumerate(files)]
    given = [GivenFile(id=each.pk, name=each.name, **each.original) for each in attachments]
    images = [each.block() for each, file in zip(attachments, files, strict=True) if file.for_model]
    return OutputParts(files=given, sources=list(sources), images=[*images], is_hidden=is_hidden or None).stored()


def _is_out_of_sight(conversation: Conversation) -> bool:
    """As a reasoning step is. A group's member is internal only to hide what it was told, and still speaks openly."""
    while conversation.internal and not conversation.agent_name.startswith(BUILT_PREFIX) and conversation.parent:
        conversation = conversation.parent
    return conversation.internal


def _stage(execution: ToolExecution, position: int, file: OutputFile, *, private: bool) -> Attachment:
    attachment = Attachment(
        turn_id=execution.turn_id,
        tool_execution_id=execution.pk,
        private=private,
        position=position,
        name=file.name,
        original_media_type=file.media_type,
        original_size=len(file.data),
        created_at=execution.turn_in_charge.conversation.locked_at,
        staged_at=execution.turn_in_charge.conversation.locked_at,
        **file.for_model or {"media_type": ANY_BYTES, "size": len(file.data)},
    ).insert()
    for number, start in enumerate(range(0, max(len(file.data), 1), FilePart.SIZE)):
        FilePart.objects.create(attachment=attachment, position=number, data=file.data[start : start + FilePart.SIZE])
    return attachment


def is_for_owner(execution: ToolExecution) -> bool:
    return bool(execution.output) and not OutputParts.of(execution.output).is_hidden
