"""When a turn asks for a summary, and what it does with the reply. Everything here runs inside the fence."""

from collections.abc import Mapping
from typing import Any

from django.utils.translation import gettext

from agentkit.blocks import text_block, text_of
from agentkit.engine.prompt import summaries
from agentkit.engine.runner import remedies
from agentkit.engine.runner.run import TurnRun
from agentkit.engine.transitions import turns
from agentkit.exceptions import ConfigurationError, ModelError
from agentkit.models import Message
from agentkit.providers import Reply

# These shape the agent's own answers. A request with no tools is refused for some, and the others would spoil prose.
_NOT_FOR_SUMMARIES = ("tools", "tool_choice", "parallel_tool_calls", "response_format", "stop", "stop_sequences")
_WITH_A_FORMAT = ("text", "output_config")

_GAP = "[Some earlier messages could not be summarised, and are left out.]"


def plan(run: TurnRun, max_tokens: int | None) -> summaries.Plan | None:
    turn = run.turn
    history = run.history
    window = run.context_window
    if run.prompt_tokens <= window * summaries.FULL or (run.has_given_up_summarising and _still_fits(run)):
        return None
    if _is_demanded(run):
        found = summaries.plan(history, turn, window, keep_at_most=summaries.size_of_rest(history, turn) / 2)
    elif remedies.summary_could_help(run) and summaries.makes_room(history, turn, window):
        found = summaries.plan(history, turn, window)
    else:
        return None
    if found:
        # After one that was cut off, a shorter one is asked for.
        words = min(found["words"], max_tokens // 3) if max_tokens else found["words"]
        found["words"] = max(words >> turn.model_retries, 10)
    return found


def _is_demanded(run: TurnRun) -> bool:
    """Whether the provider has just refused the prompt as too long, which outranks any estimate."""
    return run.turn.engine_options.overflowed_at == run.history[-1].sequence


def _still_fits(run: TurnRun) -> bool:
    return run.turn.context_window is None and run.prompt_tokens <= run.context_window


def settings_from(options: Mapping[str, Any]) -> dict[str, Any]:
    """The agent's `model_settings`, which may say where its data is allowed to go."""
    kept = {key: value for key, value in options.items() if key not in _NOT_FOR_SUMMARIES}
    for key in _WITH_A_FORMAT:
        if isinstance(kept.get(key), Mapping):
            kept[key] = {name: value for name, value in kept[key].items() if name != "format"}
    return kept


def record(run: TurnRun, asked: summaries.Plan, reply: Reply) -> None:
    text = text_of(reply.blocks).strip()
    if reply.finish in ("refusal", "content_filter"):
        _give_up(run, asked, may_fall_back=False)
    elif text and reply.finish != "length" and (_is_demanded(run) or summaries.is_shorter(text, run.history, asked)):
        _store(run, asked, text)
    elif not remedies.try_again(run):
        _give_up(run, asked, may_fall_back=True)


def after_failure(run: TurnRun, asked: summaries.Plan, error: ModelError | ConfigurationError) -> bool:
    """Whether the failure has been dealt with. A refusal of this request says nothing against the turn's own prompt."""
    if error.code == "content_filter":
        _give_up(run, asked, may_fall_back=False)
        return True
    if error.code == "bad_request" and _go_on_without(run):
        return True
    return remedies.after_failure(run, error) or _go_on_without(run)


def _go_on_without(run: TurnRun) -> bool:
    """If the prompt still fits."""
    if not _still_fits(run):
        return False
    run.has_given_up_summarising = True
    run.turn.write(model_retries=0)
    return True


def _give_up(run: TurnRun, asked: summaries.Plan, *, may_fall_back: bool) -> None:
    turn = run.turn
    if _go_on_without(run) or (may_fall_back and remedies.fall_back(run)):
        return
    if run.turn.previous_error_code() == "summary_failed":
        # Or every turn from here on would fail, over a part of the history that no model will summarise.
        earlier = summaries.latest(run.history)
        kept = earlier.text.removesuffix(_GAP).strip() if earlier else ""
        whole: summaries.Plan = {"covers": asked["covers"], "limit": asked["limit"], "words": asked["words"]}
        _store(run, whole, f"{kept}\n{_GAP}".strip())
    else:
        turns.fail(turn, "summary_failed", gettext("The conversation is too long, and the model did not summarise it."))


def _store(run: TurnRun, asked: summaries.Plan, text: str) -> None:
    turn = run.turn
    sources = summaries.covered(run.history, asked["covers"])
    run.append(
        role=Message.Role.USER,
        kind=Message.Kind.SUMMARY,
        blocks=[text_block(text)],
        metadata=summaries.metadata_for(asked, run.history, turn),
        # It may repeat anything that it stands for.
        internal=any(m.internal or (m.tool_execution and m.tool_execution.private) for m in sources),
    )
    run.history = summaries.left_by(run.history[-1], run.history[:-1], turn)
    turns.note_progress(turn, model_retries=0)
