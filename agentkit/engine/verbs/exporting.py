import base64
from collections.abc import Iterable
from typing import Any

from django.db.models import Model

from agentkit import identity
from agentkit.exceptions import InvalidInput
from agentkit.models import Attachment, BoardTask, Conversation, Decision, Message, ToolExecution, Turn
from agentkit.streaming import redaction
from agentkit.text import jsonable

_TIMES = ("id", "created_at")
_MESSAGE = ("turn_id", "sequence", "role", "kind", "agent_name", "author_name", "metadata", "is_withdrawn")
_TURN = (
    *("sequence", "agent_name", "status", "internal", "output_text", "output_data", "error", "usage", "cost"),
    *("withdrawn_by_id", "rating", "rating_comment", "rated_at"),
)
_CALL = ("turn_id", "tenant", "agent_name", "label", "provider", "model", "intercepted_by", "status", "usage", "cost")


def export(owner: Any, *, include_hidden: bool = False) -> dict[str, Any]:
    """All of an owner's data, in every tenant, as JSON data.

    By default it is fit to hand to them. `include_hidden` adds what owners are never shown: internal messages and
    conversations, the details of private tools, and what was written for staff.
    """
    if not identity.is_user(owner):
        raise InvalidInput(f"The owner must be a saved user, not {owner!r}.", field="owner")
    shown = {} if include_hidden else {"internal": False}
    conversations = owner.agentkit_conversations.filter(**shown).order_by("created_at")
    tasks = BoardTask.objects.filter(board__owner=owner).select_related("board")
    data = {
        "owner": str(owner.pk),
        "conversations": [_conversation(each, include_hidden) for each in conversations.iterator()],
        "model_calls": _rows(owner.agentkit_model_calls.all(), *_CALL),
        "decisions": _rows(owner.agentkit_decisions.all(), "tool_name", "status", "decided_at", "decision_reason"),
        "decision_records": _rows(Decision.objects.filter(decided_by=owner), "execution_id", "tool_name", "verdict"),
        "messages_as_staff": _rows(owner.agentkit_messages.order_by("created_at"), "conversation_id", "kind", "text"),
        "memory_blocks": _rows(
            owner.agentkit_memory_blocks.all(), "tenant", "conversation_id", "group_id", "label", "description", "value"
        ),
        "groups": _rows(
            owner.agentkit_groups.all(), "tenant", "agent_names", "description", "manager_config", "project_id"
        ),
        "board_tasks": [
            _row(task, "number", "subject", "description", "status", "blocked_by", "assignee", "working_directory")
            | {"namespace": task.board.namespace}
            for task in tasks
        ],
    }
    return dict(jsonable(data, depth=200))


def _conversation(conversation: Conversation, include_hidden: bool) -> dict[str, Any]:
    messages = conversation.messages.all() if include_hidden else conversation.messages.filter(internal=False)
    turns = conversation.turns.prefetch_related("tool_executions", "attachments")
    return _row(conversation, "agent_name", "tenant", "title", "metadata", "subject_id", "parent_id", "is_replay") | {
        "messages": [_message(message, include_hidden) for message in messages],
        "turns": [_turn(turn, include_hidden) for turn in turns],
    }


def _message(message: Message, include_hidden: bool) -> dict[str, Any]:
    content = message.content if include_hidden else redaction.content(message)
    return _row(message, *_MESSAGE) | {"content": content, "rejection": message.rejection or None}


def _turn(turn: Turn, include_hidden: bool) -> dict[str, Any]:
    has_input = include_hidden or not turn.internal
    return _row(turn, *_TURN) | {
        "input": turn.input if has_input else "",
        "tool_executions": [_execution(each, include_hidden) for each in turn.tool_executions.all()],
        "files": list(map(_file, turn.attachments.all() if include_hidden else turn.attachments_for_owner)),
    }


def _execution(execution: ToolExecution, include_hidden: bool) -> dict[str, Any]:
    names = ["tool_name", "status", "background", "decided_at"]
    if include_hidden or not execution.private:
        names += ["arguments", "validated_arguments", "edited_arguments", "result", "sources", "error"]
    if include_hidden or not (execution.private or execution.approval_permission):
        names += ["summary", "preview"]
    if include_hidden:
        names += ["checked_by_id", "checked_at", "check_note"]
    prompt = execution.wait_terms.prompt if include_hidden or execution.asks_owner else None
    return _row(execution, *names) | {"prompt": prompt}


def _file(attachment: Attachment) -> dict[str, Any]:
    try:
        with attachment.open_original() as file:
            content = base64.b64encode(file.read()).decode()
    except FileNotFoundError:
        content = None
    return _row(attachment, "name", "tool_execution_id") | {
        "media_type": attachment.original["media_type"],
        "base64": content,
    }


def _rows(rows: Iterable[Model], *names: str) -> list[dict[str, Any]]:
    return [_row(row, *names) for row in rows]


def _row(row: Model, *names: str) -> dict[str, Any]:
    return {name: getattr(row, name) for name in (*_TIMES, *names)}
