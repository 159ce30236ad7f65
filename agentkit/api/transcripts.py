"""A page of a conversation as its owner sees it, in the order that a chat client shows it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from django.db.models import F, Q, QuerySet

from agentkit.blocks import text_block
from agentkit.engine.verbs.replacing import refuse_if_withdrawn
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
    if message := stored_message(conversation, message_id):
        if message.turn and message.turn.is_withdrawn:
            if not began_its_turn(message):  # so nothing stands in its place
                refuse_if_withdrawn(message.turn)
            return todays_version(message.turn)
        later = shown_in(conversation).filter(role=Message.Role.USER, sequence__gt=message.sequence)
        if message.turn and (not catches_up or later.exists()):
            return message.turn
    elif (queued := turn_queued_as(conversation, message_id)) is None:
        return None
    elif queued.is_withdrawn:
        return todays_version(queued)
    begun = conversation.turns.not_withdrawn().exclude(context_message_sequence=None)
    return begun.active().first() or begun.latest("sequence")


def stored_message(conversation: Conversation, message_id: str) -> Message | None:
    """A user's message that a page has given, even if an edit has withdrawn it since."""
    asked = conversation.messages.filter(role=Message.Role.USER, internal=False).exclude(kind=Message.Kind.SUMMARY)
    return asked.filter(pk=message_id).select_related("turn").first()


def began_its_turn(message: Message) -> bool:
    return message.turn is not None and message.turn.context_message_sequence == message.sequence


def turn_queued_as(conversation: Conversation, message_id: str) -> Turn | None:
    if not message_id.endswith(QUEUED):
        return None
    return conversation.turns.filter(pk=message_id.removesuffix(QUEUED)).first()


def has_versions(turn: Turn) -> bool:
    return turn.is_withdrawn or turn.engine_options.replaces is not None


def todays_version(turn: Turn) -> Turn:
    return versions_of(turn)[-1] if turn.is_withdrawn else turn


def versions_of(turn: Turn) -> list[Turn]:
    """The turns that have replaced one another in this one's place, from the first to today's.

    It is refused if the place itself is gone, because an earlier turn was replaced.
    """
    if not has_versions(turn):
        return [turn]
    first = turn.engine_options.withdrew_from or turn.sequence
    in_place = Q(sequence=first) | Q(sequence__gt=first, options__withdrew_from=first)
    versions = list(turn.conversation.turns.filter(in_place))
    refuse_if_withdrawn(versions[-1])
    return versions
