"""Which parts of earlier turns may be why a provider refuses a prompt. Each function gives ids to try leaving out."""

from collections.abc import Sequence

from agentkit.engine.prompt import withholding
from agentkit.models import Message, Turn
from agentkit.models.engine_keys import NO_METADATA, EngineMetadata

# Bytes. A shorter message with no file is too small to cause an error by its size.
BULKY = 4000


def older_half_of_files(history: Sequence[Message], turn: Turn) -> list[str]:
    """By size. Going by halves keeps the latest, and takes few tries."""
    files = list(withholding.binary_files(_of_earlier_turns(history, turn)))
    to_free = sum(file["size"] for file in files) / 2
    chosen = []
    for file in files:
        chosen.append(file["id"])
        to_free -= file["size"]
        if to_free <= 0:
            break
    return chosen


def refused_files(history: Sequence[Message], turn: Turn) -> list[str]:
    """An earlier turn may have ended before its picture could be refused, or had a model that took it."""
    earlier = _of_earlier_turns(history, turn)
    untried = list(withholding.binary_files(withholding.never_accepted(earlier)))
    files = untried or list(withholding.binary_files(earlier))
    if not files:
        return []
    has_own = any(withholding.binary_files(_of_own_turn(history, turn)))
    if has_own and not untried and turn.previous_error_code() != "bad_request":
        return []  # its own are the likelier cause
    return [file["id"] for file in files]


def images_of_tools(history: Sequence[Message], *, only_untried: bool) -> list[str]:
    """Nobody asked about these, so the turn can go on without them, as it must with a model that takes no images."""
    messages = withholding.never_accepted(history) if only_untried else history
    of_tools = [each for each in messages if each.tool_execution_id or each.engine_metadata.gist is not None]
    return [file["id"] for file in withholding.binary_files(of_tools)]


def rounds_of_messages(
    history: Sequence[Message], turn: Turn, code: str, *, words_may_be_the_cause: bool
) -> list[list[str]]:
    """The likeliest first. What staff added goes only if it wasn't enough to leave out what the user sent."""
    earlier = _of_earlier_turns(history, turn)
    untaken = withholding.never_accepted(earlier)
    failed_input = [message for message in untaken if message.turn_id and message.role != Message.Role.ASSISTANT]
    if code in withholding.FLAGGED:  # the flagged turns' own words are out already
        rounds = [untaken, [message for message in earlier if message.turn_id]]
    elif words_may_be_the_cause:
        rounds = [failed_input, untaken]
    else:
        rounds = [[message for message in failed_input if _is_bulky(message)]]
    return [[message.pk for message in messages if withholding.can_be_blanked(message)] for messages in rounds]


def last_untested_note(history: Sequence[Message], turn: Turn) -> EngineMetadata:
    """The metadata of this turn's latest omission note, unless the provider has taken a request since."""
    notes = [message for message in withholding.never_accepted(_of_own_turn(history, turn)) if message.is_omission]
    return notes[-1].engine_metadata if notes else NO_METADATA


def _is_bulky(message: Message) -> bool:
    return message.size >= BULKY or any(withholding.binary_files([message]))


def _of_earlier_turns(history: Sequence[Message], turn: Turn) -> list[Message]:
    return [message for message in history if message.turn_id != turn.pk]


def _of_own_turn(history: Sequence[Message], turn: Turn) -> list[Message]:
    return [message for message in history if message.turn_id == turn.pk]
