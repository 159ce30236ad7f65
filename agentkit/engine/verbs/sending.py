from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, get_args

from django.utils.translation import gettext

from agentkit.blocks import Block
from agentkit.conf import settings
from agentkit.definitions.registry import get_agent
from agentkit.definitions.tool_output import FileSource
from agentkit.engine import current_replay, tenant_settings
from agentkit.engine.locks import locked_conversation
from agentkit.engine.transitions import children, spending, turns
from agentkit.engine.transitions.withdrawals import Withdrawal
from agentkit.engine.verbs import files as file_input
from agentkit.engine.verbs import inputs, replacing
from agentkit.exceptions import Conflict, IdempotencyMismatch, InvalidInput, LimitExceeded, suggest
from agentkit.models import AgentGroup, Conversation, Turn
from agentkit.models.engine_keys import IfBusy, TurnOptions
from agentkit.providers import catalog


def send(
    conversation: Conversation,
    input: str,
    *,
    files: Sequence[FileSource] = (),
    if_busy: IfBusy = "queue",
    idempotency_key: str | None = None,
    model: str = "",
    ledger: str = "",
    internal: bool = False,
    replaces: Turn | None = None,
) -> Turn:
    """Add a turn to a conversation. Celery gets it when the surrounding transaction commits.

    The input and files of an `internal` one are hidden from the owner. Its answer is not. The turn that it `replaces`
    is withdrawn, with all later ones.
    """
    if if_busy not in get_args(IfBusy):
        raise InvalidInput(f"if_busy can't be {if_busy!r}. {suggest(if_busy, get_args(IfBusy))}", field="if_busy")
    uploads = file_input.read(files)
    input = inputs.message_text(input, "input", may_be_blank=bool(uploads))
    ledger = inputs.text(ledger, "ledger", 200)
    internal = inputs.flag(internal, "internal")
    replaced_id = replacing.id_of(replaces)
    key = request = ""
    if idempotency_key:
        key = inputs.digest(inputs.text(idempotency_key, "idempotency_key", 255))
        file_digests = [(upload.name, upload.digest()) for upload in uploads]
        # Stored digests must still match, so an option that is not in use adds nothing.
        options = {"if_busy": if_busy, "ledger": ledger} | ({"internal": "yes"} if internal else {})
        options |= {"replaces": replaced_id} if replaced_id else {}
        request = inputs.digest(input, model, options, file_digests)

    tenant = tenant_settings.look_up_for_sending(conversation)

    with file_input.stored(uploads) as attachments, locked_conversation(conversation.pk) as locked:
        if locked.parent_id:
            raise Conflict(gettext("A child's conversation takes turns only from its parent."))
        if current_replay.result_id.get() and (locked.is_of_group or not locked.is_replay):
            raise Conflict("A replay can send a turn only to an agent, in a conversation that it has started itself.")
        if locked.is_replay and not current_replay.result_id.get():
            raise Conflict("This conversation is a replay's. To leave those out, filter by internal=False.")
        if key and (earlier := locked.turns.filter(idempotency_digest=key).first()):
            if earlier.request_digest != request:
                raise IdempotencyMismatch(gettext("This idempotency key was already used for a different request."))
            return earlier
        withdrawal = Withdrawal(replacing.replaceable(locked, replaced_id)) if replaced_id else None
        model = inputs.model(model) or locked.model
        if locked.is_of_group:
            definition: dict[str, Any] | None = _group_of(locked).definition()
            model_settings: Mapping[str, Any] = {}
            takes_default = False
        else:
            definition = children.as_replayed(locked.agent_name, None) if locked.is_replay else None
            agent = get_agent(locked.agent_name)
            model = model or agent.default_model(tenant=locked.tenant)
            model_settings = agent.model_settings
            takes_default = not agent.model
        blocks: list[Block] = [attachment.block() for attachment in attachments]
        if withdrawal:
            withdrawal.clear()
        if tenant and not locked.is_with_people:  # talking to a person costs nothing
            expected = model or (tenant.default_model if takes_default else "")
            max_tokens = catalog.settings_for(expected, model_settings, tenant).get("max_tokens")
            spending.check_room(locked, tenant, expected, max_tokens)
        _apply_if_busy(locked, if_busy)
        enqueue = withdrawal.enqueue if withdrawal else partial(turns.enqueue, locked)
        return enqueue(
            TurnOptions(if_busy=if_busy, ledger=ledger or None, files=blocks or None, definition=definition),
            attachments,
            agent_name=locked.agent_name,
            input=input,
            internal=internal,
            model=model,
            idempotency_digest=key or None,
            request_digest=request,
        )


def _group_of(conversation: Conversation) -> AgentGroup:
    if conversation.group is None:
        raise group_deleted()
    return conversation.group


def group_deleted() -> Conflict:
    return Conflict(gettext("This conversation's group has been deleted."), code="group_deleted")


def _apply_if_busy(conversation: Conversation, if_busy: IfBusy) -> None:
    if not (active := conversation.last_turn_sequence and conversation.turns.active().first()):
        return
    if if_busy == "reject":
        raise Conflict(gettext("The conversation is busy with turn {pk}.").format(pk=active.pk), code="busy")
    if if_busy == "interrupt":
        turns.cancel(active)
    elif conversation.turns.queued().sent().count() >= settings.MAX_QUEUED_TURNS:
        message = gettext("The conversation already has {limit} turns queued (MAX_QUEUED_TURNS).").format(
            limit=settings.MAX_QUEUED_TURNS
        )
        raise LimitExceeded(message, code="queue_full")
