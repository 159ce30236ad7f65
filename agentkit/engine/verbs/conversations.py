from collections.abc import Mapping
from typing import Any, Literal

from django.db.models import Model, ProtectedError, RestrictedError
from django.utils.translation import gettext

from agentkit.blocks import text_block
from agentkit.definitions.agents import Agent
from agentkit.definitions.registry import get_agent
from agentkit.engine.locks import locked_conversation
from agentkit.engine.transitions import transcript
from agentkit.engine.verbs import inputs
from agentkit.exceptions import Conflict, InvalidInput
from agentkit.models import AgentGroup, Conversation, Message, db


def start(
    agent: Agent | AgentGroup | str,
    *,
    owner: Any = None,
    subject: Model | None = None,
    tenant: str = "",
    title: str = "",
    model: str = "",
    metadata: Mapping[str, Any] | None = None,
) -> Conversation:
    """Begin a conversation with a registered agent, or with a group."""
    if subject is not None and not (isinstance(subject, Model) and subject.pk is not None):
        raise InvalidInput(f"The subject must be a saved model instance, not {subject!r}.", field="subject")
    conversation = Conversation(
        agent_name=agent.pk if isinstance(agent, AgentGroup) else get_agent(agent).name,
        group=agent if isinstance(agent, AgentGroup) else None,
        owner=inputs.user(owner, "owner"),
        tenant=inputs.text(tenant, "tenant", 200),
        title=inputs.text(title, "title", 255),
        model=inputs.model(model),
        metadata=inputs.metadata(metadata),
    )
    if subject is not None:
        conversation.subject = subject
        conversation.subject_id = str(subject.pk)
    with db.atomic():
        conversation.insert()
    return conversation


def add_message(
    conversation: Conversation,
    text: str,
    *,
    role: Literal["user", "assistant"] = "user",
    internal: bool = False,
    metadata: Mapping[str, Any] | None = None,
) -> Message:
    """Add to the transcript without starting a turn. An `internal` message is hidden from the owner."""
    if role not in ("user", "assistant"):
        raise InvalidInput(f'The role must be "user" or "assistant", not {role!r}.', field="role")
    fields = {"blocks": [text_block(inputs.message_text(text, "text"))], "metadata": inputs.metadata(metadata)}
    with locked_conversation(conversation.pk) as locked:
        return transcript.append(locked, role=role, internal=internal, **fields)


def change(conversation: Conversation, **fields: Any) -> Conversation:
    with locked_conversation(conversation.pk) as locked:
        locked.write(**fields)
    return locked


def delete(conversation: Conversation) -> None:
    with locked_conversation(conversation.pk) as locked:
        try:
            locked.delete()
        except (ProtectedError, RestrictedError) as error:
            message = gettext("The conversation can't be deleted, because other records depend on it.")
            raise Conflict(message, code="protected") from error
