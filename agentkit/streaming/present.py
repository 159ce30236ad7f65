"""What a page must know about a conversation now, whatever part of its history it has: the `state` event."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.db.models import Q

from agentkit.definitions.waits import OWNER
from agentkit.models import Conversation, ToolExecution, Turn
from agentkit.sql.prepared import Among, Prepared
from agentkit.streaming import redaction

_ASKING = (ToolExecution.Status.AWAITING_APPROVAL, ToolExecution.Status.WAITING)


def _active_by(top: str) -> Prepared[Any]:
    return Prepared(
        Turn,
        lambda ids: (
            Turn.objects.filter(Among(top, ids))
            .active()
            .order_by()
            .values_list(top, "pk", "updated_at", "parent_tool_execution")
        ),
    )


# Two queries, since no index serves one with both alternatives.
ACTIVE_IN = _active_by("conversation")
ACTIVE_BENEATH = _active_by("conversation__root")

_OPEN_CALLS = Prepared(
    ToolExecution,
    lambda turns, carried: (
        ToolExecution.objects.filter(
            Q(Among("turn", turns), status__in=_ASKING) | Q(Among("pk", carried), background=True)
        )
        .open()
        .order_by("created_at", "sequence")
    ),
)


def of(conversation: Conversation, turns: Sequence[Turn]) -> dict[str, Any]:
    """`turns` include all that have not ended."""
    unended = [turn for turn in turns if not turn.has_ended]
    queued = [turn for turn in unended if turn.context_message_sequence is None and not turn.internal]
    beneath = ACTIVE_BENEATH([conversation.pk]).fetch()
    waiting = [turn.pk for turn in unended if turn.active] + [pk for _, pk, *_ in beneath]
    carried = [execution_id for *_, execution_id in beneath if execution_id]
    calls = _OPEN_CALLS(waiting, carried).fetch() if waiting else []
    return {
        "held_by": conversation.holder_name,
        "waits_for_person": conversation.waits_for_person,
        "person_request": conversation.person_request_id,
        "is_busy": bool(unended),
        "queued": [{"id": turn.pk, **input_of(turn)} for turn in queued],
        "calls": [_call(call) for call in calls if call.pk != conversation.person_request_id],
    }


def input_of(turn: Turn) -> dict[str, Any]:
    return {"text": turn.input, "files": files_in(turn.engine_options.files or [])}


def files_in(blocks: Iterable[Mapping[str, Any]]) -> list[dict[str, str]]:
    return [
        {"id": block["id"], "name": block["name"], "media_type": block.get("original", block)["media_type"]}
        for block in blocks
        if block["type"] == "file"
    ]


def _call(execution: ToolExecution) -> dict[str, Any]:
    shown: dict[str, Any] = {
        "id": execution.pk,
        "name": execution.tool_name,
        "status": execution.status,
        "background": execution.background,
        **dict.fromkeys(("by", "summary", "arguments", "prompt", "expects", "expires_at")),
    }
    if execution.is_waiting:
        shown |= {"by": execution.who_is_asked, "expires_at": execution.wait_expires_at}
        shown |= redaction.question(execution) if execution.asks_owner else {}
    elif execution.is_awaiting_approval:
        shown |= {"by": "staff", "expires_at": execution.approval_expires_at}
        if not execution.approval_permission:
            arguments = None if execution.private else execution.arguments_to_approve
            shown |= {"by": OWNER, "summary": execution.summary, "arguments": arguments}
    return shown | {"expires_at": shown["expires_at"] and shown["expires_at"].isoformat()}
