from typing import Any

from django.utils.translation import gettext

from agentkit import identity
from agentkit.engine.locks import locked_lead
from agentkit.engine.verbs import inputs
from agentkit.exceptions import Conflict, InvalidInput, NotAllowed, shorten
from agentkit.models import Turn
from agentkit.streaming import bus

LONGEST_COMMENT = 2000


def rate(turn: Turn, value: int | None, *, by: Any, comment: str = "") -> Turn:
    """The owner's verdict on an answer: 1 or -1. It replaces any earlier one, and None takes that back."""
    if value is not None and not (isinstance(value, int) and not isinstance(value, bool) and value in (1, -1)):
        message = gettext("A rating is 1 or -1, not {value}.")
        raise InvalidInput(message.format(value=shorten(repr(value))), field="value")
    comment = inputs.text(comment, "comment", LONGEST_COMMENT)
    if value is None and comment:
        raise InvalidInput(gettext("A comment needs a rating."), field="comment")
    by = inputs.user(by, "by")
    with locked_lead(turn) as lead:
        conversation = lead.conversation
        if conversation.owner_id != getattr(by, "pk", None) or (by is not None and not identity.is_active(by)):
            raise NotAllowed(gettext("Only the conversation's owner may rate its turns."))
        if conversation.parent_id or conversation.internal:
            raise Conflict(gettext("Only a turn that the owner was answered in can be rated."))
        if not lead.has_ended:
            raise Conflict(gettext("A turn can be rated once it has ended."))
        rated_at = None if value is None else conversation.locked_at
        lead.write(rating=value, rating_comment=comment or None, rated_at=rated_at)
        # Or a page that loads now would be given the turn as the conversation's other watchers last read it.
        conversation.write()
        bus.notify_after_commit(conversation.pk)
        return lead
