"""Deciding what to ask the model next. Everything here runs inside the fence."""

from datetime import timedelta
from functools import partial

from django.utils.translation import gettext

from agentkit.blocks import text_block, text_of
from agentkit.engine import prompt, snapshots, summaries
from agentkit.engine.runner import limits, replies
from agentkit.engine.runner.attempts import Attempt
from agentkit.engine.runner.work import Action, Commit, Outcome, Work, nothing
from agentkit.engine.transitions import ledger, turns
from agentkit.exceptions import ConfigurationError, LimitExceeded
from agentkit.models import Message, db
from agentkit.providers import Reply, Request, catalog, json_actions
from agentkit.sql import pools

# A longer wait before a retry parks the turn, so that it holds no worker.
LONGEST_SLEEP = 5


def begin(work: Work) -> Action | None:
    turn = work.turn
    if seconds := work.retry_in:
        if seconds <= LONGEST_SLEEP:
            return partial(_sleep, work, seconds)
        turns.park(turn, "retry", turn.conversation.locked_at + timedelta(seconds=seconds))
        return None
    try:
        return _ask(work, work.model)
    except (LimitExceeded, ConfigurationError) as error:
        turns.fail(turn, error.code, str(error))
        return None


def _ask(work: Work, model: str) -> Action:
    turn = work.turn
    limits.check_budget(work, model)
    _absorb_steering(work)
    snapshot = snapshots.with_unlocked(work.snapshot, work.agent, work.history)
    work.snapshot = snapshots.store(snapshot, turn.conversation, work.stored_snapshots)
    if turn.snapshot_id != work.snapshot.pk:
        turn.write(snapshot=work.snapshot)
    if work.model_call:  # opened by a commit whose acknowledgement was lost, and never sent
        ledger.abandon(turn, ledger.Status.INTERRUPTED)

    options = catalog.settings_for(model, work.agent.model_settings)
    request_with = partial(Request, model=model.partition(":")[2], max_tokens=options.pop("max_tokens", None))
    is_full = work.prompt_tokens > work.context_window * summaries.FULL
    if summary := summaries.plan(work.history, turn, work.context_window) if is_full else None:
        request = request_with(**summaries.request_for(work.history, **summary))
        interpret, is_shown = partial(_read_summary, work, summary["covers"]), False
    else:
        scope = prompt.state_scope(model, work.snapshot, work.history if turn.conversation.has_summaries else ())
        request = request_with(**work.assembler.request_for(work.snapshot, work.history, turn, scope), settings=options)
        interpret = partial(_read_reply, work, scope)
        # Text that no check has passed yet, or a raw action, is not for the owner's eyes.
        is_shown = work.snapshot.tool_calling == "native" and not work.agent.all_checks
        if work.snapshot.tool_calling == "json":
            request = json_actions.render_request(request)

    reservation, request = limits.reserve(work, model, request)
    work.model_call = ledger.open_call(turn, model, reservation=reservation, summary=summary)
    return Attempt(work, work.model_call.pk, model, request, interpret, is_shown=is_shown)


def _absorb_steering(work: Work) -> None:
    turn = work.turn
    if turn.conversation.last_turn_sequence > turn.sequence:
        queued = turn.conversation.turns.queued()
        for steering in queued.filter(options__if_busy="steer", context_message_sequence=None):
            work.history.append(turns.absorb(turn, steering))


def _sleep(work: Work, seconds: float, commit: Commit) -> Action | None:
    work.retry_in = 0
    pools.release()
    work.claim.lost.wait(min(seconds, work.claim.seconds_left))
    return commit(nothing)


def _read_reply(work: Work, scope: str, reply: Reply) -> Outcome:
    return partial(replies.record, work, db.persist(lambda: replies.judge(work, reply)), scope, str(reply.id))


def _read_summary(work: Work, covers: int, reply: Reply) -> Outcome:
    def record() -> None:
        turn, text = work.turn, text_of(reply.blocks).strip()
        if not text or reply.finish in ("refusal", "content_filter"):
            message = gettext("The conversation is too long, and the model did not summarise it.")
            turns.fail(turn, "summary_failed", message)
            return
        sources = summaries.covered(work.history, covers)
        work.append(
            role=Message.Role.USER,
            kind=Message.Kind.SUMMARY,
            blocks=[text_block(text)],
            metadata={"covers": covers, "context": min(covers, turn.context_message_sequence or 0)},
            # It may repeat anything that it stands for.
            internal=any(m.internal or (m.tool_execution and m.tool_execution.private) for m in sources),
        )
        work.history = prompt.after_summary(work.history, turn)
        turns.note_progress(turn, model_retries=0)

    return record
