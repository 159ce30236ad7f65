"""What a turn does when a model call gives it nothing to use. Everything here runs inside the fence.

Each remedy returns whether it applied. If one did, the model is asked again, now or after a wait.
"""

import random

from agentkit.blocks import text_block
from agentkit.conf import settings
from agentkit.engine.prompt import summaries, suspects, withholding
from agentkit.engine.prompt.history import history_of
from agentkit.engine.runner import outages
from agentkit.engine.runner.run import TurnRun
from agentkit.exceptions import ConfigurationError, ModelError
from agentkit.models import Message
from agentkit.models.engine_keys import EngineMetadata, TurnOptions
from agentkit.providers import errors

LONGEST_WAIT = 3600
SMALLEST_WINDOW = 500
# A history of fewer bytes than this is too long for no model.
SHORT_HISTORY = 4000
MOST_BYTES_A_TOKEN = 6
# As a share of what no summary can replace.
NEGLIGIBLE = 0.02

# The words of omission notes, which are for staff.
_LEFT_OUT = "[The provider refused the request, so it is sent again without some earlier files or messages.]"
_PUT_BACK = "[That did not help, so they are put back.]"


def after_failure(run: TurnRun, error: ModelError | ConfigurationError) -> bool:
    is_outage = outages.is_waited_out(run, error)
    if isinstance(error, ModelError) and error.transient:
        may_retry = not is_outage or outages.admit_retry(run, error.retry_after)
        if may_retry and back_off(run, error.retry_after):
            return True
    if is_outage:
        outages.note_down(run)
    return _try_another_way(run, error) or outages.park(run, error)


def _try_another_way(run: TurnRun, error: ModelError | ConfigurationError) -> bool:
    match error.code:
        case "content_filter":  # another model would be a way round the filter
            return False
        case "context_overflow":
            return _assume_smaller_window(run) or fall_back(run)
        case "request_too_large":
            return _make_request_smaller(run) or fall_back(run)
        case "bad_request":
            if _leave_out(run, suspects.images_of_tools(run.history, only_untried=True)) or fall_back(run):
                return True
            return _leave_out_refused_files(run) or _leave_out_images_of_tools(run) or _suspect_overflow(run)
    return fall_back(run)


def last_resort(run: TurnRun, error: ModelError | ConfigurationError) -> bool:
    if not isinstance(error, ModelError):
        return False
    return leave_out_suspects(run, error.code, words_may_be_the_cause=errors.may_be_caused_by_words(error))


def try_again(run: TurnRun) -> bool:
    turn = run.turn
    if turn.model_retries >= settings.MODEL_RETRIES:
        return False
    turn.write(model_retries=turn.model_retries + 1)
    return True


def fall_back(run: TurnRun) -> bool:
    turn = run.turn
    if turn.fallbacks >= len(run.agent.fallback_models):
        return False
    turn.write(fallbacks=turn.fallbacks + 1, model_retries=0, repairs=0, context_window=None)
    return True


def back_off(run: TurnRun, retry_after: float | None) -> bool:
    backoff = 2**run.turn.model_retries * random.uniform(1, 1.25)
    if not try_again(run):
        return False
    if retry_after and run.agent.outage_seconds:  # the provider may have told all turns the same moment
        retry_after = min(retry_after * random.uniform(1, 1.5), max(outages.seconds_left(run), retry_after))
    run.retry_in = min(backoff if retry_after is None else retry_after, LONGEST_WAIT)
    return True


def summary_could_help(run: TurnRun) -> bool:
    """Not if the turn's own input is too long by itself, or if all the rest is next to nothing beside it."""
    request = summaries.size_of_request(run.history, run.turn)
    if not run.turn.steps and request > run.stated_window * MOST_BYTES_A_TOKEN:
        return False
    return summaries.size_of_rest(run.history, run.turn) >= (run.snapshot.size + request) * NEGLIGIBLE


def _assume_smaller_window(run: TurnRun) -> bool:
    turn = run.turn
    window = int(min(run.prompt_tokens, run.context_window) * 0.6)
    # However short the history looks, one summary is worth a try. After that, only while it can matter.
    if window < SMALLEST_WINDOW and turn.context_window is not None:
        return False
    if not summary_could_help(run) or summaries.plan(run.history, turn, window) is None:
        return False
    turn.write(context_window=window)
    turn.add_options(TurnOptions(overflowed_at=run.history[-1].sequence))
    return True


def _suspect_overflow(run: TurnRun) -> bool:
    """A second turn in a row is refused for no reason that we know. It may be an overflow, in words that we don't."""
    is_long = summaries.size_of_rest(run.history, run.turn) >= SHORT_HISTORY
    return is_long and run.turn.previous_error_code() == "bad_request" and _assume_smaller_window(run)


def _make_request_smaller(run: TurnRun) -> bool:
    if _leave_out(run, suspects.older_half_of_files(run.history, run.turn)) or _leave_out_images_of_tools(run):
        return True
    # A summary can't make up for this turn's own pictures, if they are most of the request.
    own_files = sum(file["size"] for file in withholding.binary_files(run.history))
    return own_files < summaries.size_of_rest(run.history, run.turn) and _assume_smaller_window(run)


def _leave_out_refused_files(run: TurnRun) -> bool:
    return _leave_out(run, suspects.refused_files(run.history, run.turn))


def _leave_out_images_of_tools(run: TurnRun) -> bool:
    return _leave_out(run, suspects.images_of_tools(run.history, only_untried=False))


def leave_out_suspects(run: TurnRun, code: str, *, words_may_be_the_cause: bool = True) -> bool:
    """When a second turn in a row fails in the same way, the cause may lie before it.

    If there is nothing more to try, what was left out is put back, so that a retry of this turn sees it.
    """
    turn = run.turn
    last_note = suspects.last_untested_note(run.history, turn)
    same_way = withholding.FLAGGED if code in withholding.FLAGGED else (code,)
    if not turn.steps and turn.previous_error_code() in same_way:
        rounds_tried = last_note.round or 0
        rounds = suspects.rounds_of_messages(run.history, turn, code, words_may_be_the_cause=words_may_be_the_cause)
        for number, ids in enumerate(rounds[rounds_tried:], rounds_tried + 1):
            if _leave_out(run, ids, round=number):
                return True
    if last_note.left_out:
        _add_omission_note(run, _PUT_BACK, EngineMetadata(left_out=[]))
    return False


def _leave_out(run: TurnRun, ids: list[str], round: int | None = None) -> bool:
    if ids:
        _add_omission_note(run, _LEFT_OUT, EngineMetadata(left_out=ids, round=round))
    return bool(ids)


def _add_omission_note(run: TurnRun, text: str, metadata: EngineMetadata) -> None:
    run.append(role=Message.Role.USER, blocks=[text_block(text)], metadata=metadata, internal=True)
    run.history = history_of(run.turn)  # which applies the note
    run.has_omissions = True
