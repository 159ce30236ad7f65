"""What a turn does when a model call gives it nothing to use. Everything here runs inside the fence.

Each remedy returns whether it applied. If one did, the model is asked again.
"""

import random
from collections.abc import Sequence

from agentkit.blocks import File, text_block
from agentkit.conf import settings
from agentkit.engine import prompt, summaries, withholding
from agentkit.engine.runner.work import Work
from agentkit.exceptions import ConfigurationError, ModelError
from agentkit.models import Message

LONGEST_WAIT = 3600
SMALLEST_WINDOW = 500
# A history of fewer bytes than this is too long for no model.
SHORT_HISTORY = 4000


def after_failure(work: Work, error: ModelError | ConfigurationError) -> bool:
    if isinstance(error, ModelError) and error.transient and _back_off(work, error.retry_after):
        return True
    match error.code:
        case "content_filter":  # another model would be a way round the filter
            return leave_out_flagged_history(work)
        case "context_overflow":
            return _assume_smaller_window(work) or fall_back(work)
        case "request_too_large":
            return _make_request_smaller(work) or fall_back(work)
        case "bad_request":
            return fall_back(work) or _leave_out_refused_files(work) or _suspect_overflow(work)
    return fall_back(work)


def try_again(work: Work) -> bool:
    turn = work.turn
    if turn.model_retries >= settings.MODEL_RETRIES:
        return False
    turn.write(model_retries=turn.model_retries + 1)
    return True


def fall_back(work: Work) -> bool:
    turn = work.turn
    if turn.fallbacks >= len(work.agent.fallback_models):
        return False
    turn.write(fallbacks=turn.fallbacks + 1, model_retries=0, repairs=0, context_window=None)
    return True


def previous_error(work: Work) -> str | None:
    """The code that the turn before this one ended with."""
    earlier = work.turn.conversation.turns.filter(sequence__lt=work.turn.sequence)
    error = earlier.values_list("error", flat=True).last()
    return error["code"] if error else None


def _back_off(work: Work, retry_after: float | None) -> bool:
    backoff = 2**work.turn.model_retries * random.uniform(1, 1.25)
    if not try_again(work):
        return False
    work.retry_in = min(backoff if retry_after is None else retry_after, LONGEST_WAIT)
    return True


def _assume_smaller_window(work: Work) -> bool:
    turn = work.turn
    window = int(min(work.prompt_tokens, work.context_window) * 0.6)
    # However short the history looks, one summary is worth a try. After that, only while it can matter.
    if window < SMALLEST_WINDOW and turn.context_window is not None:
        return False
    if not work.summary_could_help() or summaries.plan(work.history, turn, window) is None:
        return False
    turn.write(context_window=window, options={**turn.options, "overflowed_at": work.history[-1].sequence})
    return True


def _suspect_overflow(work: Work) -> bool:
    """A second turn in a row is refused for no reason that we know. It may be an overflow, in words that we don't."""
    is_long = summaries.size_of_rest(work.history, work.turn) >= SHORT_HISTORY
    return is_long and previous_error(work) == "bad_request" and _assume_smaller_window(work)


def _make_request_smaller(work: Work) -> bool:
    if older := list(withholding.binary_files(_of_earlier_turns(work))):
        return _leave_out(work, [file["id"] for file in _older_half(older)])
    # No summary would make up for this turn's own pictures.
    return not any(withholding.binary_files(work.history)) and _assume_smaller_window(work)


def _older_half(files: Sequence[File]) -> Sequence[File]:
    """By size. Going by halves keeps the latest, and takes few tries."""
    to_free = sum(file["size"] for file in files) / 2
    for count, file in enumerate(files, 1):
        to_free -= file["size"]
        if to_free <= 0:
            return files[:count]
    return files


def _leave_out_refused_files(work: Work) -> bool:
    """An earlier turn may have ended before its picture could be refused, or had a model that took it."""
    earlier = _of_earlier_turns(work)
    untried = list(withholding.binary_files(withholding.never_accepted(earlier)))
    if not (suspects := untried or list(withholding.binary_files(earlier))):
        return False
    has_own = any(withholding.binary_files([m for m in work.history if m.turn_id == work.turn.pk]))
    if has_own and not untried and previous_error(work) != "bad_request":
        return False  # its own are the likelier cause
    return _leave_out(work, [file["id"] for file in suspects])


def leave_out_flagged_history(work: Work) -> bool:
    """When a second turn in a row is flagged, the cause may lie before both: in an answer, or an added message."""
    if work.turn.steps or previous_error(work) not in withholding.FLAGGED:
        return False
    if any(message.is_omission for message in work.history if message.turn_id == work.turn.pk):
        return False
    suspects = filter(withholding.can_be_blanked, withholding.never_accepted(_of_earlier_turns(work)))
    return _leave_out(work, [message.pk for message in suspects])


def _of_earlier_turns(work: Work) -> list[Message]:
    return [message for message in work.history if message.turn_id != work.turn.pk]


def _leave_out(work: Work, ids: list[str]) -> bool:
    if not ids:
        return False
    # The words are for staff, in the transcript.
    note = text_block("[The provider refused the request, so it is sent again without some earlier files or messages.]")
    work.append(role=Message.Role.USER, blocks=[note], metadata={"left_out": ids}, internal=True)
    work.history, work.has_omissions = prompt.history_of(work.turn), True
    return True
