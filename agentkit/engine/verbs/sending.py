import hashlib
from collections.abc import Sequence
from typing import Any, Literal, get_args

from django.utils.translation import gettext

from agentkit.conf import settings
from agentkit.definitions.registry import get_agent
from agentkit.engine.locks import locked_conversation
from agentkit.engine.transitions import spending, turns
from agentkit.engine.verbs import files as file_input
from agentkit.engine.verbs import inputs
from agentkit.exceptions import Conflict, IdempotencyMismatch, InvalidInput, LimitExceeded, suggest
from agentkit.models import AgentGroup, Conversation, Turn
from agentkit.providers import catalog

IfBusy = Literal["queue", "reject", "interrupt", "steer"]


def send(
    conversation: Conversation,
    input: str,
    *,
    files: Sequence[file_input.Source] = (),
    if_busy: IfBusy = "queue",
    idempotency_key: str | None = None,
    model: str = "",
    ledger: str = "",
) -> Turn:
    """Add a turn to a conversation. Celery gets it when the surrounding transaction commits."""
    if if_busy not in get_args(IfBusy):
        raise InvalidInput(f"if_busy can't be {if_busy!r}. {suggest(if_busy, get_args(IfBusy))}", field="if_busy")
    uploads = file_input.read(files)
    input = inputs.message_text(input, "input", may_be_blank=bool(uploads))
    options: dict[str, Any] = {"if_busy": if_busy, "ledger": inputs.text(ledger, "ledger", 200)}
    key = request = ""
    if idempotency_key:
        key = _digest(inputs.text(idempotency_key, "idempotency_key", 255))
        request = _digest(input, model, options, [(upload.name, upload.digest()) for upload in uploads])

    with file_input.stored(uploads) as attachments, locked_conversation(conversation.pk) as locked:
        if locked.parent_id:
            raise Conflict(gettext("A child's conversation takes turns only from its parent."))
        if key and (earlier := locked.turns.filter(idempotency_digest=key).first()):
            if earlier.request_digest != request:
                raise IdempotencyMismatch(gettext("This idempotency key was already used for a different request."))
            return earlier
        model = inputs.model(model) or locked.model
        if locked.is_of_group:
            options["definition"], max_tokens = _group_of(locked).definition(), None
        else:
            agent = get_agent(locked.agent_name)
            model = model or agent.default_model()
            max_tokens = catalog.settings_for(model, agent.model_settings).get("max_tokens")
        options["files"] = [attachment.block() for attachment in attachments]
        spending.check_room(locked, model, max_tokens)
        _make_way(locked, if_busy)
        return turns.enqueue(
            locked,
            attachments,
            agent_name=locked.agent_name,
            input=input,
            model=model,
            options={name: value for name, value in options.items() if value},
            idempotency_digest=key or None,
            request_digest=request,
        )


def _group_of(conversation: Conversation) -> AgentGroup:
    if conversation.group is None:
        raise Conflict(gettext("This conversation's group has been deleted."), code="group_deleted")
    return conversation.group


def _make_way(conversation: Conversation, if_busy: IfBusy) -> None:
    if not (active := conversation.last_turn_sequence and conversation.turns.active().first()):
        return
    if if_busy == "reject":
        raise Conflict(gettext("The conversation is busy with turn {pk}.").format(pk=active.pk), code="busy")
    if if_busy == "interrupt":
        turns.cancel(active)
    elif conversation.turns.queued().count() >= settings.MAX_QUEUED_TURNS:
        message = gettext("The conversation already has {limit} turns queued (MAX_QUEUED_TURNS).").format(
            limit=settings.MAX_QUEUED_TURNS
        )
        raise LimitExceeded(message, code="queue_full")


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
