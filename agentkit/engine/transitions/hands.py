"""Who has a conversation: its agent, a member of staff, or nobody while it waits for one.

Each change is also a message, a handover. So it has its place in the transcript, and a worker's fence notices it.
"""

from typing import Any

from agentkit import identity, signals
from agentkit.blocks import text_block
from agentkit.engine import locks
from agentkit.engine.transitions import transcript
from agentkit.engine.transitions.announce import announce
from agentkit.models import Conversation, Message, ToolExecution
from agentkit.models.engine_keys import EngineMetadata, Hands


def request_person(execution: ToolExecution) -> None:
    """For a background call, as it is submitted. Until that ends, its conversation at the top waits for a person."""
    conversation = locks.root_of(execution.turn).conversation
    is_unseen = conversation.parent_id is not None  # a group's work in the background
    if not (conversation.is_with_people or is_unseen):
        wait_for_person(conversation, execution)
        announce(signals.person_requested, execution)


def wait_for_person(conversation: Conversation, request: ToolExecution | None = None) -> None:
    conversation.write(with_people_since=conversation.locked_at, held_by=None, person_request=request)
    _record(conversation, "requested", text=str(request.arguments.get("reason", "")) if request else "")


def give_to_person(conversation: Conversation, user: Any) -> None:
    since = conversation.with_people_since or conversation.locked_at
    conversation.write(with_people_since=since, held_by=user, person_request=None)
    _record(conversation, "taken", user)


def give_to_agent(conversation: Conversation, change: Hands, user: Any = None, note: str = "") -> None:
    conversation.write(with_people_since=None, held_by=None, person_request=None)
    _record(conversation, change, user, note)


def add_reply(conversation: Conversation, user: Any, text: str, **fields: Any) -> Message:
    """On the assistant's side, where no owner can write."""
    author = {} if user is None else {"author": user, "author_name": identity.display_name(user)}
    blocks = [text_block(text)] if text else []
    return transcript.append(conversation, role=Message.Role.ASSISTANT, blocks=blocks, **author, **fields)


def _record(conversation: Conversation, change: Hands, user: Any = None, text: str = "") -> None:
    metadata = EngineMetadata(hands=change).stored()
    add_reply(conversation, user, text, kind=Message.Kind.HANDOVER, internal=True, metadata=metadata)
