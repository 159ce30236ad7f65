"""Replacing older history, in the prompt only, with a summary.

A summary covers the messages up to a sequence. It leaves out two kinds: the request of whichever turn is
reading it, and messages that were added beside its own turn, which that turn never saw.

A long history needs one summary after another, so each should look at little more than the messages that it covers.
So does one long message or text file of a user's: it is read in parts, and is covered once the last has been read.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, islice, takewhile
from operator import attrgetter
from typing import NotRequired, TypedDict

from django.db.models import Q

from agentkit.blocks import Block
from agentkit.models import Message, Turn
from agentkit.models.engine_keys import EngineMetadata

# Cautious: English runs to about four bytes a token, but JSON and other scripts to fewer.
BYTES_A_TOKEN = 3
# Shares of the window: when to summarise, how much to leave as it is, and how much one summary may read.
FULL = 0.8
KEPT = 0.3
READ = 0.5
# The least share of the window that summarising must free, unless the provider demands it.
WORTHWHILE = 0.1
BYTES_A_WORD = 7
MOST_PARTS = 64  # of one message


class Plan(TypedDict):
    """What one summary is made from. It is stored with the model call, so that its prompt can be shown again."""

    covers: int  # the sequence of the last message
    limit: int  # how many characters are read of a message that is not read whole
    words: int
    part: NotRequired[list[int]]  # from which byte to which the last message is read, if it is too long for one summary


def uncovered(summary: Message, turn: Turn) -> Q:
    metadata = summary.engine_metadata
    request = Q(turn=turn, role=Message.Role.USER) & (Q(internal=False) | Q(metadata__has_key="is_input"))
    rest = Q(sequence__gt=metadata.covers) | Q(turn=None, sequence__gt=metadata.context) | request
    return Q(pk=summary.pk) | (rest & ~Q(kind=Message.Kind.SUMMARY))


def left_by(summary: Message, history: Sequence[Message], turn: Turn) -> list[Message]:
    """`uncovered`, for a history that has already been read, and a summary that is to follow it."""
    _, messages = _apart(history)
    cut = _count_through(messages, summary.engine_metadata.covers or 0)
    context = summary.engine_metadata.context or 0
    spared = [m for m in messages[:cut] if _is_request(m, turn) or (m.turn_id is None and m.sequence > context)]
    return [*spared, *messages[cut:], summary]


def plan(history: Sequence[Message], turn: Turn, window: int, *, keep_at_most: float = float("inf")) -> Plan | None:
    """How far the next summary should reach. None if nothing can go."""
    room = window * BYTES_A_TOKEN
    limit = _limit_for(window)
    earlier, messages = _apart(history)
    already = reach(earlier)
    words = words_for(limit)
    enough = len(messages) - _count_last_within(messages, min(room * KEPT, keep_at_most))
    read = 0
    covers = None
    for count, (message, parts_a_call) in enumerate(zip(messages, _cuts_that_part_a_call(messages), strict=True), 1):
        length = _length_to_read(message, limit, already)
        if length > part_size(limit) and not parts_a_call:
            if covers is not None and read > limit:
                break
            if _is_request(message, turn) and all(_is_request(each, turn) for each in messages[count:]):
                break  # it stays in the prompt, and nothing after it can go
            start = _bytes_read_of(message, earlier)
            return {
                "covers": message.sequence,
                "limit": limit,
                "words": words,
                "part": [start, start + part_size(limit)],
            }
        read += min(length, part_size(limit))
        if parts_a_call or _is_request(message, turn):
            continue
        if covers is not None and read > room * READ:
            break
        covers = message.sequence
        if count >= enough:
            break
    return None if covers is None else {"covers": max(covers, already), "limit": limit, "words": words}


def metadata_for(made: Plan, history: Sequence[Message], turn: Turn) -> EngineMetadata:
    """What a summary's message keeps: how far it reaches, and how much it has read of the next long message."""
    earlier, messages = _apart(history)
    covers = made["covers"]
    if "part" in made:
        stop = made["part"][1]
        length = sum(map(length_of, messages[_count_through(messages, covers) - 1].content))
        if stop < min(length, MOST_PARTS * part_size(made["limit"])):
            before = earlier[0].engine_metadata if earlier else EngineMetadata(covers=0, context=0)
            return replace(before, read=[covers, stop])
    return EngineMetadata(covers=covers, context=min(covers, turn.context_message_sequence or 0))


def makes_room(history: Sequence[Message], turn: Turn, window: int) -> bool:
    """Whether what could go is well over the size of the summary that would stand for it."""
    room = window * BYTES_A_TOKEN
    earlier, messages = _apart(history)
    needed = room * WORTHWHILE + (0 if earlier else words_for(_limit_for(window)) * BYTES_A_WORD)
    old = islice(messages, len(messages) - _count_last_within(messages, room * KEPT))
    return any(total >= needed for total in accumulate(each.size for each in old if not _is_request(each, turn)))


def is_shorter(text: str, history: Sequence[Message], made: Plan) -> bool:
    """Than the messages that it would stand for."""
    return len(text.encode()) < sum(message.size for message in covered(history, made["covers"]))


def size_of_request(history: Sequence[Message], turn: Turn) -> int:
    """The bytes of the turn's own input, which no summary replaces."""
    own = history[_count_through(history, (turn.context_message_sequence or 1) - 1) :]
    return sum(message.size for message in own if _is_request(message, turn))


def size_of_rest(history: Sequence[Message], turn: Turn) -> int:
    return sum(map(attrgetter("size"), history)) - size_of_request(history, turn)


def latest(history: Sequence[Message]) -> Message | None:
    return next(iter(_apart(history)[0]), None)


def reach(history: Sequence[Message]) -> int:
    """The sequence up to which the history has been summarised already."""
    summary = latest(history)
    return (summary.engine_metadata.covers or 0) if summary else 0


def _limit_for(window: int) -> int:
    return max(int(window * BYTES_A_TOKEN * READ / 4), 1)


def part_size(limit: int) -> int:
    return 4 * limit


def words_for(limit: int) -> int:
    return min(max(limit // 10, 50), 1000)


def is_read_whole(message: Message, already: int) -> bool:
    """A tool can be asked again, and a reply starts with its point. What a user sent has no other source."""
    is_users = message.role == Message.Role.USER and message.kind == Message.Kind.TEXT
    return is_users and message.sequence > already and not message.is_omission


def length_of(block: Block) -> int:
    """The bytes of it that a summariser can read."""
    if block["type"] == "file":
        return block["size"] if block["media_type"].startswith("text/") else 0
    return len(block["text"].encode()) if block["type"] == "text" else 0


def _length_to_read(message: Message, limit: int, already: int) -> int:
    if message.size > limit and is_read_whole(message, already):
        return sum(map(length_of, message.content))
    return min(message.size, limit)


def _bytes_read_of(message: Message, earlier: Sequence[Message]) -> int:
    begun = earlier[0].engine_metadata.read if earlier else None
    sequence, stop = begun or (0, 0)
    return stop if sequence == message.sequence else 0


def covered(history: Sequence[Message], covers: int) -> list[Message]:
    earlier, messages = _apart(history)
    return earlier + messages[: _count_through(messages, covers)]


def _apart(history: Sequence[Message]) -> tuple[list[Message], list[Message]]:
    """A history's summary, if it has one, and its other messages. One that was just made is found at once."""
    messages = list(history)
    for index in reversed(range(len(messages))):
        if messages[index].kind == Message.Kind.SUMMARY:
            return [messages.pop(index)], messages
    return [], messages


def _count_through(messages: Sequence[Message], sequence: int) -> int:
    return bisect_right(messages, sequence, key=attrgetter("sequence"))


def _count_last_within(messages: Sequence[Message], size: float) -> int:
    totals = accumulate(message.size for message in reversed(messages))
    return len(list(takewhile(lambda total: total <= size, totals)))


def _is_request(message: Message, turn: Turn) -> bool:
    return message.turn_id == turn.pk and message.is_input


def _cuts_that_part_a_call(messages: Sequence[Message]) -> Iterator[bool]:
    """For each message, whether a cut after it would fall between a tool call and one of its results."""
    later = islice((message for message in messages if message.turn_id), 1, None)
    is_before_result = False
    for message in messages:
        if message.turn_id:  # one that was added beside a turn changes nothing
            following = next(later, None)
            is_before_result = following is not None and following.kind == Message.Kind.TOOL_RESULT
        yield is_before_result
