"""Deciding what to ask the model next. Everything here runs inside the fence."""

from datetime import timedelta
from functools import partial

from agentkit.engine import prompt, snapshots, summaries, summary_prompt
from agentkit.engine.runner import limits, replies, summarising
from agentkit.engine.runner.attempts import Attempt
from agentkit.engine.runner.work import Action, Commit, Outcome, Work, nothing
from agentkit.engine.transitions import ledger, turns
from agentkit.exceptions import ConfigurationError, LimitExceeded
from agentkit.models import db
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
    max_tokens = options.pop("max_tokens", None)
    request_with = partial(Request, model=model.partition(":")[2], max_tokens=max_tokens)
    if summary := summarising.plan(work, max_tokens):
        prompt_fields = summary_prompt.request_for(work.history, summary)
        request = request_with(**prompt_fields, settings=summarising.settings_from(options))
        interpret, is_shown = partial(_read_summary, work, summary), False
    else:
        has_new_prefix = turn.conversation.has_summaries or work.has_omissions
        scope = prompt.state_scope(model, work.snapshot, work.history if has_new_prefix else ())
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


def _read_summary(work: Work, plan: summaries.Plan, reply: Reply) -> Outcome:
    return partial(summarising.record, work, plan, reply)
