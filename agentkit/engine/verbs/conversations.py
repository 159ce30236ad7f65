from collections.abc import Mapping
from typing import Any, Literal

from django.db import IntegrityError
from django.db.models import Model, ProtectedError, RestrictedError
from django.utils.translation import gettext

from agentkit.blocks import text_block
from agentkit.definitions.agents import Agent
from agentkit.definitions.registry import get_agent
from agentkit.engine import current_replay
from agentkit.engine.locks import hold_deliveries_of, locked_conversation
from agentkit.engine.transitions import transcript
from agentkit.engine.verbs import inputs
from agentkit.exceptions import Conflict, InvalidInput
from agentkit.models import AgentGroup, Conversation, Message
from agentkit.sql import transactions


def start(
    agent: Agent | AgentGroup | str,
    *,
    owner: Any = None,
    subject: Model | None = None,
    tenant: str = "",
    title: str = "",
    model: str = "",
    metadata: Mapping[str, Any] | None = None,
    idempotency_key: str | None = None,
) -> Conversation:
    """Begin a conversation with a registered agent, or with a group.

    With an `idempotency_key`, the same agent, owner, tenant and key give the same conversation again.
    """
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
    if replay_id := current_replay.result_id.get():
        conversation.replay_id = replay_id
        conversation.internal = True
    elif idempotency_key:
        return _start_once(conversation, inputs.text(idempotency_key, "idempotency_key", 255))
    with transactions.atomic():
        conversation.insert()
    return conversation


def _start_once(conversation: Conversation, key: str) -> Conversation:
    owner_id = None if conversation.owner_id is None else str(conversation.owner_id)
    conversation.idempotency_digest = inputs.digest(conversation.agent_name, owner_id, conversation.tenant, key)
    same = Conversation.objects.filter(idempotency_digest=conversation.idempotency_digest)
    try:
        with transactions.atomic():
            return same.first() or conversation.insert()
    except IntegrityError:
        if earlier := same.first():  # another process has just made it
            return earlier
        raise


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
    try:
        with transactions.atomic():
            hold_deliveries_of(conversation)
            with locked_conversation(conversation.pk) as locked:
                locked.delete()
    except (ProtectedError, RestrictedError) as error:
        message = gettext("The conversation can't be deleted, because other records depend on it.")
        raise Conflict(message, code="protected") from error
