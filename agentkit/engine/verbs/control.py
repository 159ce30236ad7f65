"""Cancelling and retrying. A steering turn that was absorbed shares the fate of the turn that absorbed it."""

from typing import overload

from django.utils.translation import gettext

from agentkit.engine.locks import locked_conversation, locked_execution, locked_lead
from agentkit.engine.transitions import deliveries, turns
from agentkit.engine.verbs import inputs
from agentkit.engine.verbs.replacing import has_changed_hands_since, refuse_if_withdrawn
from agentkit.engine.verbs.sending import group_deleted
from agentkit.exceptions import Conflict
from agentkit.models import Conversation, Delivery, ToolExecution, Turn
from agentkit.models.turn import INPUT_REJECTED
from agentkit.sql import transactions
from agentkit.sql.locking import for_update


@overload
def cancel(turn: Turn) -> Turn: ...
@overload
def cancel(turn: ToolExecution) -> ToolExecution: ...
@overload
def cancel(turn: Conversation) -> Conversation: ...
def cancel(turn: Turn | ToolExecution | Conversation) -> Turn | ToolExecution | Conversation:
    """End a turn or a background call now, from any process. Raises `Conflict` if it has already ended.

    Given a conversation, it ends the active turn and all queued ones, if there are any.
    """
    if isinstance(turn, Conversation):
        return _cancel_turns_of(turn)
    if isinstance(turn, ToolExecution):
        return _cancel_background_call(turn)
    with locked_lead(turn) as lead:
        if lead.has_ended:
            message = gettext("The turn can't be cancelled: it is already {status}.")
            raise Conflict(message.format(status=lead.get_status_display()))
        turns.cancel(lead)
        return Turn.objects.get(pk=turn.pk)


def _cancel_turns_of(given: Conversation) -> Conversation:
    with locked_conversation(given.pk) as conversation:
        if conversation.parent_id:
            raise Conflict(gettext("A child's conversation takes turns only from its parent."))
        turns.cancel_all(conversation)
        return Conversation.objects.get(pk=given.pk)


def _cancel_background_call(given: ToolExecution) -> ToolExecution:
    with locked_execution(given) as execution:
        if not execution.is_open:
            message = gettext("The call can't be cancelled: it is already {status}.")
            raise Conflict(message.format(status=execution.get_status_display()))
        if not execution.background:
            raise Conflict(gettext("Only a background call can be cancelled by itself. Cancel this one's turn."))
        if execution.started_at and not execution.is_waiting:
            raise Conflict(gettext("The call can't be cancelled: it has begun to run."))
        if execution.early_answer is not None:
            raise Conflict(gettext("This call has already had an answer."))
        turns.cancel(execution.turn_in_charge)
        return ToolExecution.objects.get(pk=execution.pk)


def retry(turn: Turn, *, model: str = "") -> Turn:
    """Reopen a failed, stale or cancelled turn, with another `model` if given. Tool calls keep their results."""
    model = inputs.model(model)
    with locked_lead(turn) as lead:
        refuse_if_withdrawn(lead)
        if not lead.has_ended or lead.status == Turn.Status.COMPLETED:
            message = gettext("Only a failed, stale or cancelled turn can be retried. This one is {status}.")
            raise Conflict(message.format(status=lead.get_status_display()))
        if lead.parent_turn_id or lead.conversation.parent_id:
            raise Conflict(gettext("A child turn can't be retried by itself."))
        if lead.conversation.is_replay:
            raise Conflict(gettext("A replay can't be retried. Replay the original again."))
        if lead.conversation.is_of_group and lead.conversation.group_id is None:
            raise group_deleted()
        if not _is_latest(lead):
            raise Conflict(gettext("Only the conversation's latest turn can be retried."))
        if lead.is_unheard_outcome:
            raise Conflict(gettext("This turn never began, and the outcome that it brought is left for the next one."))
        # A turn sees nothing that was said after it began, so it would go on as if no person had been there.
        if lead.conversation.is_with_people or has_changed_hands_since(lead):
            raise Conflict(gettext("The turn can't be retried, because a person has been asked for or has taken over."))
        if model:
            lead.write(model=model)
        turns.reopen(lead)
        return Turn.objects.get(pk=turn.pk)


def _is_latest(turn: Turn) -> bool:
    """Those that were sent to steer it don't count, whether they joined it or an input check kept them out."""
    later = turn.conversation.turns.filter(sequence__gt=turn.sequence).exclude(absorbed_by=turn)
    kept_out = later.filter(context_message_sequence=None, error__code=INPUT_REJECTED)
    return later.count() == kept_out.count()


def redeliver(delivery: Delivery) -> Delivery:
    """Run a delivery again now, with all its attempts, whether it has failed or is backing off."""
    with transactions.atomic():
        rows = Delivery.objects.filter(pk=delivery.pk)
        locked = for_update(rows.exclude(status=Delivery.Status.RUNNING), skip_locked=True).first()
        if locked is None:
            raise Conflict(gettext("This delivery is running, or has been completed."))
        deliveries.reopen(locked)
        return rows.get()
