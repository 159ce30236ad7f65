"""Cancelling and retrying. A steering turn that was absorbed shares the fate of the turn that absorbed it."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.utils.translation import gettext

from agentkit.engine.locks import locked_turn
from agentkit.engine.transitions import turns
from agentkit.exceptions import Conflict
from agentkit.models import Turn


def cancel(turn: Turn) -> Turn:
    """End a turn now, from any process. Raises `Conflict` if it has already ended."""
    with _locked_lead(turn) as lead:
        if lead.has_ended:
            message = gettext("The turn can't be cancelled: it is already {status}.")
            raise Conflict(message.format(status=lead.get_status_display()))
        turns.cancel(lead)
        return Turn.objects.get(pk=turn.pk)


def retry(turn: Turn) -> Turn:
    """Reopen a failed, stale or cancelled turn. Calls that have a result keep it."""
    with _locked_lead(turn) as lead:
        if not lead.has_ended or lead.status == Turn.Status.COMPLETED:
            message = gettext("Only a failed, stale or cancelled turn can be retried. This one is {status}.")
            raise Conflict(message.format(status=lead.get_status_display()))
        if lead.parent_turn_id or lead.conversation.parent_id:
            raise Conflict(gettext("A child turn can't be retried by itself."))
        if lead.conversation.is_of_group and lead.conversation.group_id is None:
            raise Conflict(gettext("This conversation's group has been deleted."), code="group_deleted")
        if lead.conversation.turns.filter(sequence__gt=lead.sequence).exclude(absorbed_by=lead).exists():
            raise Conflict(gettext("Only the conversation's latest turn can be retried."))
        turns.reopen(lead)
        return Turn.objects.get(pk=turn.pk)


@contextmanager
def _locked_lead(turn: Turn) -> Iterator[Turn]:
    with locked_turn(turn.pk) as locked:
        if locked is None:
            raise Turn.DoesNotExist(f"Turn {turn.pk} has been deleted.")
        yield locked.conversation.turns.get(pk=locked.absorbed_by_id) if locked.absorbed_by_id else locked
