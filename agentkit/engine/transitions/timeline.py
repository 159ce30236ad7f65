from typing import Any

from agentkit.models import Turn
from agentkit.streaming import bus


def record(turn: Turn, entry: dict[str, Any], **fields: Any) -> None:
    """Write a turn's fields along with a note of why. Streams and the admin's waterfall are drawn from these."""
    conversation = turn.conversation
    stamp = {"at": conversation.locked_at.isoformat(), "after": conversation.last_message_sequence}
    # A conversation's watchers follow its active turn. This tells them of the others.
    if not turn.active:
        conversation.write()
    if not turn.active or turn.is_side_turn:
        bus.notify_after_commit(conversation.top_id)
    turn.write(timeline=[*turn.timeline, entry | stamp], **fields)
    bus.notify_after_commit(turn.pk)
