from typing import Any

from agentkit.models import Conversation, Message, Turn
from agentkit.models.engine_keys import EngineMetadata
from agentkit.streaming import bus


def append(conversation: Conversation, **fields: Any) -> Message:
    conversation.write(last_message_sequence=conversation.last_message_sequence + 1)
    if fields.get("kind") == Message.Kind.SUMMARY:
        conversation.write(has_summaries=True)
    message = Message(conversation=conversation, sequence=conversation.last_message_sequence, **fields).insert()
    bus.notify_after_commit(message.turn_id or conversation.pk)
    return message


def append_input(source: Turn, *, to: Turn) -> Message:
    options = source.engine_options
    blocks = source.input_blocks
    metadata = EngineMetadata(is_input=True, gist=options.gist)
    hidden = {"internal": True, "metadata": metadata.stored()} if source.internal else {}
    rejection = "" if options.has_passed_checks else None
    return append(to.conversation, turn=to, role=Message.Role.USER, blocks=blocks, rejection=rejection, **hidden)


def forget_rulings(conversation: Conversation) -> None:
    """On all that no model has answered, since a check that raised on one message may have raised on the others."""
    replies = conversation.messages.filter(role=Message.Role.ASSISTANT, turn__isnull=False)
    last_reply = replies.values_list("sequence", flat=True).last() or 0
    conversation.messages.filter(sequence__gt=last_reply, rejection__isnull=False).update(rejection=None)
