"""Which turns `send` may replace."""

from django.utils.translation import gettext

from agentkit.exceptions import Conflict, InvalidInput, shorten
from agentkit.models import Conversation, Message, Turn


def id_of(replaces: object) -> str | None:
    if replaces is None:
        return None
    if not isinstance(replaces, Turn):
        raise InvalidInput(f"`replaces` must be a turn, not {shorten(repr(replaces))}.", field="replaces")
    return replaces.pk


def replaceable(locked: Conversation, turn_id: str) -> Turn:
    turn = locked.turns.filter(pk=turn_id).first()
    if turn is None:
        raise InvalidInput(gettext("The turn to replace is not in this conversation."), field="replaces")
    if locked.is_of_group:  # its members have conversations of their own, and a memory that they write in
        raise Conflict(gettext("A group's turn can't be replaced."))
    refuse_if_withdrawn(turn)
    if turn.absorbed_by_id:
        message = gettext("This turn has joined turn {pk}, and can't be replaced without it.")
        raise Conflict(message.format(pk=turn.absorbed_by_id))
    # One that was cancelled in the queue never began, but those that would go with it may have.
    begun = locked.turns.not_withdrawn().filter(sequence__gte=turn.sequence).exclude(context_message_sequence=None)
    if locked.held_by_id is not None or has_changed_hands_since(begun.first() or turn):
        raise Conflict(gettext("The turn can't be replaced, because a person has taken over since."), code="taken_over")
    return turn


def refuse_if_withdrawn(turn: Turn) -> None:
    if turn.is_withdrawn:
        raise Conflict(gettext("This turn has already been withdrawn by an edit."), code="withdrawn")


def has_changed_hands_since(turn: Turn) -> bool:
    """Whether staff have taken over or handed back since it began."""
    handovers = turn.conversation.messages.filter(kind=Message.Kind.HANDOVER, author_name__isnull=False)
    began_at = turn.context_message_sequence
    return began_at is not None and handovers.filter(sequence__gt=began_at).exists()
