"""Which messages of the transcript a turn sees."""

from django.db.models import Q, QuerySet

from agentkit.engine.prompt import summaries, withholding
from agentkit.models import Message, Turn
from agentkit.sql.prepared import Prepared


def _visible(conversation_id: str, turn_id: str, context: int, through: int) -> QuerySet[Message]:
    rows = Message.objects.filter(conversation=conversation_id, sequence__lte=through)
    return rows.filter(Q(sequence__lte=context) | Q(turn=turn_id))


_VISIBLE = Prepared(Message, _visible)


def history_of(turn: Turn, through: int = 2**31 - 1) -> list[Message]:
    """What a turn sees: what came before it and its own messages, less those that a summary stands for."""
    bounds = (turn.conversation_id, turn.pk, turn.context_message_sequence or 0, through)
    if turn.conversation.has_summaries and (summary := _visible(*bounds).filter(kind=Message.Kind.SUMMARY).last()):
        history = list(_visible(*bounds).filter(summaries.uncovered(summary, turn)))
    else:
        history = _VISIBLE(*bounds).fetch()
    # A turn whose own input was rejected asks no model. It must see that, in order to fail.
    history = [message for message in history if not message.rejection or message.turn_id == turn.pk]
    may_withhold = turn.sequence > 1 or any(message.is_omission for message in history)
    return withholding.apply(history, turn) if may_withhold else history
