"""When a turn asks for a summary, and what it does with the reply. Everything here runs inside the fence."""

from collections.abc import Mapping
from typing import Any

from django.utils.translation import gettext

from agentkit.blocks import text_block, text_of
from agentkit.engine import summaries
from agentkit.engine.runner import setbacks
from agentkit.engine.runner.work import Work
from agentkit.engine.transitions import turns
from agentkit.models import Message
from agentkit.providers import Reply

# These shape the agent's own answers. A request with no tools is refused for some, and the others would spoil prose.
_NOT_FOR_SUMMARIES = ("tools", "tool_choice", "parallel_tool_calls", "response_format", "stop", "stop_sequences")
_WITH_A_FORMAT = ("text", "output_config")

_GAP = "[Some earlier messages could not be summarised, and are left out.]"


def plan(work: Work, max_tokens: int | None) -> summaries.Plan | None:
    turn, history, window = work.turn, work.history, work.context_window
    if work.prompt_tokens <= window * summaries.FULL or (work.has_given_up_summarising and _still_fits(work)):
        return None
    if _is_demanded(work):
        found = summaries.plan(history, turn, window, keep_at_most=summaries.size_of_rest(history, turn) / 2)
    elif work.summary_could_help() and summaries.makes_room(history, turn, window):
        found = summaries.plan(history, turn, window)
    else:
        return None
    if found:
        # After one that was cut off, a shorter one is asked for.
        words = min(found["words"], max_tokens // 3) if max_tokens else found["words"]
        found["words"] = max(words >> turn.model_retries, 10)
    return found


def _is_demanded(work: Work) -> bool:
    """Whether the provider has just refused the prompt as too long, which outranks any estimate."""
    return bool(work.turn.options.get("overflowed_at") == work.history[-1].sequence)


def _still_fits(work: Work) -> bool:
    return work.turn.context_window is None and work.prompt_tokens <= work.context_window


def settings_from(options: Mapping[str, Any]) -> dict[str, Any]:
    """The agent's `model_settings`, which may say where its data is allowed to go."""
    kept = {key: value for key, value in options.items() if key not in _NOT_FOR_SUMMARIES}
    for key in _WITH_A_FORMAT:
        if isinstance(kept.get(key), Mapping):
            kept[key] = {name: value for name, value in kept[key].items() if name != "format"}
    return kept


def record(work: Work, asked: summaries.Plan, reply: Reply) -> None:
    text = text_of(reply.blocks).strip()
    if reply.finish in ("refusal", "content_filter"):
        _give_up(work, asked, may_fall_back=False)
    elif text and reply.finish != "length" and (_is_demanded(work) or summaries.is_shorter(text, work.history, asked)):
        _store(work, asked, text)
    elif not setbacks.try_again(work):
        _give_up(work, asked, may_fall_back=True)


def after_failure(work: Work, asked: summaries.Plan, code: str) -> bool:
    """Whether the request's failure was dealt with here, as one that says nothing against the turn's own prompt."""
    if code == "content_filter":
        _give_up(work, asked, may_fall_back=False)
        return True
    return code == "bad_request" and go_on_without(work)


def go_on_without(work: Work) -> bool:
    """If the prompt still fits."""
    if not _still_fits(work):
        return False
    work.has_given_up_summarising = True
    work.turn.write(model_retries=0)
    return True


def _give_up(work: Work, asked: summaries.Plan, *, may_fall_back: bool) -> None:
    turn = work.turn
    if go_on_without(work) or (may_fall_back and setbacks.fall_back(work)):
        return
    if work.previous_error() == "summary_failed":
        # Or every turn from here on would fail, over a part of the history that no model will summarise.
        earlier = summaries.latest(work.history)
        kept = earlier.text.removesuffix(_GAP).strip() if earlier else ""
        whole: summaries.Plan = {"covers": asked["covers"], "limit": asked["limit"], "words": asked["words"]}
        _store(work, whole, f"{kept}\n{_GAP}".strip())
    else:
        turns.fail(turn, "summary_failed", gettext("The conversation is too long, and the model did not summarise it."))


def _store(work: Work, asked: summaries.Plan, text: str) -> None:
    turn, sources = work.turn, summaries.covered(work.history, asked["covers"])
    work.append(
        role=Message.Role.USER,
        kind=Message.Kind.SUMMARY,
        blocks=[text_block(text)],
        metadata=summaries.metadata_for(asked, work.history, turn),
        # It may repeat anything that it stands for.
        internal=any(m.internal or (m.tool_execution and m.tool_execution.private) for m in sources),
    )
    work.history = summaries.left_by(work.history[-1], work.history[:-1], turn)
    turns.note_progress(turn, model_retries=0)
