from typing import Any

from agentkit.models import Turn
from agentkit.streaming import bus


def record(turn: Turn, entry: dict[str, Any], **fields: Any) -> None:
    """Write a turn's fields along with a note of why. Streams and the admin's waterfall are drawn from these."""
    conversation = turn.conversation
    stamp = {"at": conversation.locked_at.isoformat(), "after": conversation.last_message_sequence}
    turn.write(timeline=[*turn.timeline, entry | stamp], **fields)
    bus.poke_after_commit(turn.pk)
