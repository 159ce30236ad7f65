"""What an owner may replace over HTTP."""

from typing import Any

from django.core.files.base import ContentFile
from django.utils.translation import gettext

from agentkit.definitions import registry
from agentkit.exceptions import InvalidInput, NotAllowed
from agentkit.models import Attachment, Conversation, Turn


def are_allowed_in(conversation: Conversation) -> bool:
    agent = registry.agents.get(conversation.agent_name)
    return bool(agent and agent.allow_edits)


def turn_to_replace(conversation: Conversation, pk: str) -> Turn:
    if not are_allowed_in(conversation):
        raise NotAllowed(gettext("This agent doesn't allow edits (allow_edits)."))
    # An internal turn's input is not the owner's to take back.
    if (turn := conversation.turns.filter(pk=pk, internal=False).first()) is None:
        raise InvalidInput(gettext("The turn to replace is not in this conversation."), field="replaces")
    return turn


def sent_with(turn: Turn) -> list[Attachment]:
    return list(turn.attachments.filter(tool_execution=None))


def copy_of(attachment: Attachment) -> "ContentFile[Any]":
    """For a new turn, since an attachment belongs to one."""
    try:
        with attachment.open_original() as file:
            return ContentFile(file.read(), name=attachment.name)
    except FileNotFoundError:
        message = gettext("{name!r} is no longer available. Send it again.")
        raise InvalidInput(message.format(name=attachment.name), field="files") from None
