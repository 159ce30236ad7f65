"""A page of a conversation as its owner sees it, in the order that a chat client shows it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from django.db.models import F, Q, QuerySet

from agentkit.blocks import text_block
from agentkit.models import Conversation, Message, Turn
from agentkit.streaming import redaction
from agentkit.streaming.encoders.history import Answer, Entry, Said
from agentkit.streaming.events import Cursor
from agentkit.streaming.state import TurnState, details_in

# A queued turn's input is no message yet. This ends the id that stands for it.
QUEUED = "-input"


@dataclass(frozen=True)
class Page:
    entries: list[Entry]
    earlier: int | None  # the `before` that gives the page before this one, if there is one


def shown_in(conversation: Conversation) -> QuerySet[Message]:
    return conversation.messages.for_owner().exclude(kind=Message.Kind.SUMMARY)


def page(conversation: Conversation, size: int, before: int | None) -> Page:
    """The last `size` messages, with the rest of any turn that they cut through."""
    shown = shown_in(conversation).filter(**{"sequence__lt": before} if before else {})
    last = shown.order_by("-sequence").values_list("sequence", "turn__context_message_sequence")[:size]
    start = min((turn_start or sequence for sequence, turn_start in last), default=1)
    window = shown.filter(sequence__gte=start)

    wanted = Turn.objects.filter(conversation=conversation).annotate(through=F("conversation__last_message_sequence"))
    is_queued = Q(status=Turn.Status.PENDING, context_message_sequence=None)
    turns: dict[str, Any] = {
        turn.pk: turn for turn in wanted.filter(Q(pk__in=window.values("turn")) | (Q() if before else is_queued))
    }
    # The next query may see later commits. This bound keeps it to the moment at which the turns were read.
    through = max((turn.through for turn in turns.values()), default=conversation.last_message_sequence)
    entries = _entries(list(window.filter(sequence__lte=through)), turns)
    return Page(entries, start if shown.filter(sequence__lt=start).exists() else None)


def _entries(messages: list[Message], turns: dict[str, Turn]) -> list[Entry]:
    """A client holds a turn's answer as one piece, so whatever was said meanwhile comes before it.

    An unfinished answer comes last of all, since that is where clients look for a tool to run.
    """
    placed: list[tuple[float, Entry]] = []
    answers: dict[str, list[Message]] = defaultdict(list)
    for message in messages:
        if message.turn_id and message.role != Message.Role.USER:
            answers[message.turn_id].append(message)
        else:
            sent_with = turns.get(message.turn_id or "")
            said = Said(message.pk, message.role, redaction.content(message), sent_with, message.author_name)
            placed.append((message.sequence, said))

    end = messages[-1].sequence + 1 if messages else 0
    placed += [(end, _queued_input(turn)) for turn in turns.values() if _is_queued(turn) and not turn.internal]
    details = details_in([turns[pk] for pk in answers], {})
    for pk, replies in answers.items():
        turn = turns[pk]
        events = list(Cursor().advance(TurnState(turn, replies, details=details)))
        placed.append((replies[-1].sequence if turn.has_ended else end + 1, Answer(turn, events)))
    return [entry for _, entry in sorted(placed, key=lambda pair: pair[0])]


def _is_queued(turn: Turn) -> bool:
    return turn.status == Turn.Status.PENDING and turn.context_message_sequence is None


def _queued_input(turn: Turn) -> Said:
    blocks = [text_block(turn.input), *(turn.engine_options.files or [])]
    return Said(turn.pk + QUEUED, Message.Role.USER, redaction.content(Message(blocks=blocks)), turn)


def turn_to_rejoin(conversation: Conversation, message_id: str, *, catches_up: bool) -> Turn | None:
    """For a client whose newest user message came from such a page. None if it didn't.

    One that `catches_up` has no other way to join a later turn that began with no message of the user's.
    """
    asked = shown_in(conversation).filter(role=Message.Role.USER)
    if message := asked.filter(pk=message_id).select_related("turn").first():
        if message.turn and (not catches_up or asked.filter(sequence__gt=message.sequence).exists()):
            return message.turn
    elif not (message_id.endswith(QUEUED) and conversation.turns.filter(pk=message_id.removesuffix(QUEUED)).exists()):
        return None
    begun = conversation.turns.exclude(context_message_sequence=None)
    return begun.active().first() or begun.latest("sequence")
