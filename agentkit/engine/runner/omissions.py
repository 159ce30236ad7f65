"""Asking again without some of what earlier turns brought. Everything here runs inside the fence.

A note in the transcript says what is left out, and `withholding` applies it to prompts. Each remedy returns whether it
applied.
"""

from collections.abc import Sequence
from typing import Any

from agentkit.blocks import File, text_block
from agentkit.engine import prompt, withholding
from agentkit.engine.runner.work import Work
from agentkit.models import Message

# Bytes. A shorter message with no file is too small to cause an error by its size.
BULKY = 4000

# These words are for staff.
_LEFT_OUT = "[The provider refused the request, so it is sent again without some earlier files or messages.]"
_PUT_BACK = "[That did not help, so they are put back.]"


def leave_out_older_files(work: Work) -> bool:
    older = list(withholding.binary_files(_of_earlier_turns(work)))
    return _leave_out(work, [file["id"] for file in _older_half(older)])


def _older_half(files: Sequence[File]) -> Sequence[File]:
    """By size. Going by halves keeps the latest, and takes few tries."""
    to_free = sum(file["size"] for file in files) / 2
    for count, file in enumerate(files, 1):
        to_free -= file["size"]
        if to_free <= 0:
            return files[:count]
    return files


def leave_out_refused_files(work: Work) -> bool:
    """An earlier turn may have ended before its picture could be refused, or had a model that took it."""
    earlier = _of_earlier_turns(work)
    untried = list(withholding.binary_files(withholding.never_accepted(earlier)))
    if not (suspects := untried or list(withholding.binary_files(earlier))):
        return False
    has_own = any(withholding.binary_files([m for m in work.history if m.turn_id == work.turn.pk]))
    if has_own and not untried and work.previous_error() != "bad_request":
        return False  # its own are the likelier cause
    return _leave_out(work, [file["id"] for file in suspects])


def leave_out_suspects(work: Work, code: str, *, words_may_be_the_cause: bool = True) -> bool:
    """The last remedy. When a second turn in a row fails in the same way, the cause may lie before it.

    If there is nothing more to try, what was left out is put back, so that a retry of this turn sees it.
    """
    last_note = _last_untested_note(work)
    same_way = withholding.FLAGGED if code in withholding.FLAGGED else (code,)
    if not work.turn.steps and work.previous_error() in same_way:
        rounds_tried = last_note.get("round", 0)
        rounds = _rounds_of_suspects(_of_earlier_turns(work), code, words_may_be_the_cause)
        for number, suspects in enumerate(rounds[rounds_tried:], rounds_tried + 1):
            ids = [message.pk for message in suspects if withholding.can_be_blanked(message)]
            if _leave_out(work, ids, round=number):
                return True
    if last_note.get("left_out"):
        _add_note(work, _PUT_BACK, {"left_out": []})
    return False


def _rounds_of_suspects(earlier: list[Message], code: str, words_may_be_the_cause: bool) -> list[Sequence[Message]]:
    """The likeliest first. What staff added goes only if it wasn't enough to leave out what the user sent."""
    untaken = withholding.never_accepted(earlier)
    if code in withholding.FLAGGED:  # the flagged turns' own words are out already
        return [untaken, [message for message in earlier if message.turn_id]]
    failed_input = [message for message in untaken if message.turn_id and message.role != Message.Role.ASSISTANT]
    if words_may_be_the_cause:
        return [failed_input, untaken]
    return [[message for message in failed_input if message.size >= BULKY or any(withholding.binary_files([message]))]]


def _last_untested_note(work: Work) -> dict[str, Any]:
    """The metadata of this turn's latest note, unless the provider has taken a request since."""
    own = [message for message in work.history if message.turn_id == work.turn.pk]
    notes = [message.metadata for message in withholding.never_accepted(own) if message.is_omission]
    return notes[-1] if notes else {}


def _of_earlier_turns(work: Work) -> list[Message]:
    return [message for message in work.history if message.turn_id != work.turn.pk]


def _leave_out(work: Work, ids: list[str], **metadata: int) -> bool:
    if ids:
        _add_note(work, _LEFT_OUT, {"left_out": ids, **metadata})
    return bool(ids)


def _add_note(work: Work, text: str, metadata: dict[str, Any]) -> None:
    work.append(role=Message.Role.USER, blocks=[text_block(text)], metadata=metadata, internal=True)
    work.history, work.has_omissions = prompt.history_of(work.turn), True
