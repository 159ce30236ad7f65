"""Asking the model: one attempt, and what follows when it fails."""

import random
import time
from dataclasses import replace
from datetime import timedelta
from functools import partial

from agentkit.conf import settings
from agentkit.engine import prompt
from agentkit.engine.locks import locked_turn
from agentkit.engine.runner import limits, replies
from agentkit.engine.runner.claims import ClaimLost
from agentkit.engine.runner.work import Action, Commit, Outcome, Work, nothing
from agentkit.engine.transitions import ledger, turns
from agentkit.exceptions import ConfigurationError, LimitExceeded, ModelError
from agentkit.models import db
from agentkit.providers import Reply, Request, catalog, errors, json_actions, prices
from agentkit.providers.exchange import Exchange
from agentkit.streaming.drafts import DraftWriter

# A longer wait before a retry parks the turn, so that it holds no worker.
LONGEST_SLEEP = 5
LONGEST_WAIT = 3600


def begin(work: Work) -> Action | None:
    turn = work.turn
    if work.retry_in:
        seconds, work.retry_in = work.retry_in, 0
        if seconds <= LONGEST_SLEEP:
            return partial(_sleep, work, seconds)
        turns.park(turn, "retry", turn.conversation.locked_at + timedelta(seconds=seconds))
        return None

    model = [turn.model, *work.agent.fallback_models][: turn.fallbacks + 1][-1]
    try:
        limits.check_budget(work, model)
        _absorb_steering(work)
        messages = prompt.assemble(work.history, turn, prompt.state_scope(model, work.snapshot))
        options = catalog.settings_for(model, work.agent.model_settings)
        if work.model_call:  # opened by a commit whose acknowledgement was lost, and never sent
            ledger.abandon(turn, ledger.Status.INTERRUPTED)
        reservation, max_tokens = limits.reserve(work, model, messages, options.pop("max_tokens", None))
    except (LimitExceeded, ConfigurationError) as error:
        turns.fail(turn, error.code, str(error))
        return None
    work.model_call = ledger.open_call(turn, model, reservation)
    request = Request(
        model=work.model_call.model,
        instructions=work.snapshot.instructions,
        tools=work.snapshot.tools,
        messages=messages,
        max_tokens=max_tokens,
        settings=options,
    )
    return Attempt(work, work.model_call.pk, model, request)


def _absorb_steering(work: Work) -> None:
    turn = work.turn
    if turn.conversation.last_turn_sequence > turn.sequence:
        for steering in turn.conversation.turns.queued().filter(
            options__if_busy="steer", context_message_sequence=None
        ):
            work.history.append(turns.absorb(turn, steering))


def _sleep(work: Work, seconds: float, commit: Commit) -> Action | None:
    db.release()
    work.claim.lost.wait(min(seconds, work.claim.seconds_left))
    return commit(nothing)


class Attempt:
    def __init__(self, work: Work, call_id: str, model: str, request: Request) -> None:
        self.work, self.call_id, self.model, self.request = work, call_id, model, request
        self.reply = Reply()
        self.draft = DraftWriter(call_id, [work.claim.turn_id])
        self.generated = False

    def __call__(self, commit: Commit) -> Action | None:
        began = time.monotonic()
        failure = None
        try:
            self._send()
        except (ModelError, ConfigurationError) as error:
            failure = error
        usage, latency_ms = self.reply.usage, round((time.monotonic() - began) * 1000)
        cost = prices.cost(self.model, usage) if usage else None
        bill = ledger.Bill(usage, cost, latency_ms, generated=self.generated or not failure)
        if failure:
            outcome: Outcome = partial(self._record_failure, bill, failure)
        else:
            verdict = db.persist(lambda: replies.judge(self.work, self.reply))
            outcome = partial(self._record_reply, bill, verdict)
        try:
            return commit(lambda: outcome() if self._is_open() else None)
        except ClaimLost:
            db.persist(partial(self._bill_late, bill))
            raise

    def _send(self) -> None:
        claim = self.work.claim
        request = replace(self.request, messages=db.persist(lambda: prompt.with_files(self.request.messages)))
        if self.work.snapshot.tool_calling == "json":
            request = json_actions.render_request(request)
        exchange = Exchange(catalog.get_provider(self.model.partition(":")[0]), self._emit)
        self.reply = exchange.reply
        db.release()
        claim.on_loss = exchange.abort
        try:
            with self.draft:
                exchange.perform(request, seconds=claim.seconds_left)
        finally:
            claim.on_loss = None

    def _emit(self, channel: str, text: str) -> None:
        self.generated = True
        # Text that no check has passed yet, or a raw action, is not for the owner's eyes.
        if text and self.work.snapshot.tool_calling == "native" and not self.work.agent.output_checks:
            self.draft.add(channel, text)

    def _is_open(self) -> bool:
        return self.work.model_call is not None and self.work.model_call.pk == self.call_id

    def _record_reply(self, bill: ledger.Bill, verdict: replies.Verdict) -> None:
        work = self.work
        assert work.model_call
        ledger.complete(work.model_call, bill, self.reply.finish or "")
        work.model_call = None
        replies.record(work, verdict, self.reply, prompt.state_scope(self.model, work.snapshot))

    def _record_failure(self, bill: ledger.Bill, error: ModelError | ConfigurationError) -> None:
        work, turn = self.work, self.work.turn
        message = str(error)
        if isinstance(error, ModelError):
            message = errors.MESSAGES.get(error.code, errors.MESSAGES[ModelError.code])
        assert work.model_call
        ledger.fail(work.model_call, bill, {"code": error.code, "message": message}, str(error))
        work.model_call = None

        if work.claim.seconds_left <= 0:
            return  # the loop names the real cause
        if isinstance(error, ModelError) and error.transient and turn.model_retries < settings.MODEL_RETRIES:
            backoff = 2**turn.model_retries * random.uniform(1, 1.25)
            work.retry_in = min(backoff if error.retry_after is None else error.retry_after, LONGEST_WAIT)
            turn.write(model_retries=turn.model_retries + 1)
        elif turn.fallbacks < len(work.agent.fallback_models) and error.code != "content_filter":
            turn.write(fallbacks=turn.fallbacks + 1, model_retries=0)
        else:
            turns.fail(turn, error.code, message, str(error))

    def _bill_late(self, bill: ledger.Bill) -> None:
        with locked_turn(self.work.claim.turn_id) as turn:
            ledger.bill_late(self.call_id, turn, bill)
