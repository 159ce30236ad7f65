"""What a turn does when a model call gives it nothing to use. Everything here runs inside the fence.

Each remedy returns whether it applied. If one did, the model is asked again.
"""

import random

from agentkit.conf import settings
from agentkit.engine import summaries, withholding
from agentkit.engine.runner import omissions
from agentkit.engine.runner.work import Work
from agentkit.exceptions import ConfigurationError, ModelError

LONGEST_WAIT = 3600
SMALLEST_WINDOW = 500
# A history of fewer bytes than this is too long for no model.
SHORT_HISTORY = 4000


def after_failure(work: Work, error: ModelError | ConfigurationError) -> bool:
    if isinstance(error, ModelError) and error.transient and _back_off(work, error.retry_after):
        return True
    match error.code:
        case "content_filter":  # another model would be a way round the filter
            return False
        case "context_overflow":
            return _assume_smaller_window(work) or fall_back(work)
        case "request_too_large":
            return _make_request_smaller(work) or fall_back(work)
        case "bad_request":
            return fall_back(work) or omissions.leave_out_refused_files(work) or _suspect_overflow(work)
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
    return is_long and work.previous_error() == "bad_request" and _assume_smaller_window(work)


def _make_request_smaller(work: Work) -> bool:
    if omissions.leave_out_older_files(work):
        return True
    # A summary can't make up for this turn's own pictures, if they are most of the request.
    own_files = sum(file["size"] for file in withholding.binary_files(work.history))
    return own_files < summaries.size_of_rest(work.history, work.turn) and _assume_smaller_window(work)
