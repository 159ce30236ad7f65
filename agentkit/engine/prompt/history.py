"""Which messages of the transcript a turn sees."""

from django.db.models import Q, QuerySet

from agentkit.engine.prompt import summaries, withholding
from agentkit.models import Message, Turn
from agentkit.sql.prepared import Prepared


def _visible(conversation_id: str, turn_id: str, turn_sequence: int, context: int, through: int) -> QuerySet[Message]:
    rows = Message.objects.filter(conversation=conversation_id, sequence__lte=through)
    return rows.filter(Q(sequence__lte=context) | Q(turn=turn_id), _not_withdrawn_for(turn_sequence))


def _not_withdrawn_for(turn_sequence: int) -> Q:
    return Q(withdrawn_at_turn=None) | Q(withdrawn_at_turn__gt=turn_sequence)


_VISIBLE = Prepared(Message, _visible)


def history_of(turn: Turn, through: int = 2**31 - 1) -> list[Message]:
    """What a turn sees: what came before it and its own messages, less those that a summary stands for."""
    bounds = (turn.conversation_id, turn.pk, turn.sequence, turn.context_message_sequence or 0, through)
    prefix = _borrowed_prefix(turn)
    if prefix is None and not turn.conversation.has_summaries:
        history = _VISIBLE(*bounds).fetch()
    else:
        rows = _visible(*bounds) if prefix is None else _visible(*bounds) | prefix
        summary = rows.filter(kind=Message.Kind.SUMMARY).last()
        history = list(rows.filter(summaries.uncovered(summary, turn)) if summary else rows)
    # A turn whose own input was rejected asks no model. It must see that, in order to fail.
    history = [message for message in history if not message.rejection or message.turn_id == turn.pk]
    may_withhold = turn.sequence > 1 or any(message.is_omission for message in history)
    return withholding.apply(history, turn) if may_withhold else history


def _borrowed_prefix(turn: Turn) -> QuerySet[Message] | None:
    """A replayed turn has its original's sequence, and its messages are numbered on from those that came before."""
    if (conversation_id := turn.engine_options.prefix_from) is None:
        return None
    earlier = Message.objects.filter(conversation=conversation_id, sequence__lt=turn.context_message_sequence)
    return earlier.filter(_not_withdrawn_for(turn.sequence))
