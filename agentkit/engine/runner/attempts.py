"""One attempt at a model call, and what follows when it fails."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from django.utils.translation import gettext

from agentkit import tracing
from agentkit.engine import prompt
from agentkit.engine.locks import locked_turn
from agentkit.engine.runner import omissions, setbacks, summarising
from agentkit.engine.runner.claims import ClaimLost
from agentkit.engine.runner.work import Action, Commit, Outcome, Work
from agentkit.engine.transitions import ledger, turns
from agentkit.exceptions import ConfigurationError, ModelError
from agentkit.models import ModelCall, db
from agentkit.providers import Reply, Request, errors, prices
from agentkit.providers.catalog import get_provider
from agentkit.providers.exchange import Exchange
from agentkit.sql import pools
from agentkit.streaming.drafts import DraftWriter


class Attempt:
    """`interpret` reads the reply outside any transaction, and returns what records it."""

    def __init__(
        self,
        work: Work,
        call_id: str,
        model: str,
        request: Request,
        interpret: Callable[[Reply], Outcome],
        *,
        is_shown: bool,
    ) -> None:
        self.work, self.call_id, self.model, self.request, self.interpret = work, call_id, model, request, interpret
        self.is_shown = is_shown
        self.reply = Reply()
        self.generated = False
        self.draft = DraftWriter(call_id, work.turn.watched_as)

    def __call__(self, commit: Commit) -> Action | None:
        began = time.monotonic()
        failure = None
        try:
            with tracing.span("chat", self.request.model, {"request.model": self.model}) as span:
                self._send()
                self._describe(span)
        except (ModelError, ConfigurationError) as error:
            failure = error
        usage, latency_ms = self.reply.usage, round((time.monotonic() - began) * 1000)
        cost = prices.cost_of(self.model, self.reply)
        bill = ledger.Bill(usage, cost, latency_ms, generated=self.generated or not failure)
        try:
            if failure:
                return commit(partial(self._record_failure, bill, failure))
            return commit(partial(self._record_reply, bill, self.interpret(self.reply)))
        except ClaimLost:
            db.persist(partial(self._bill_late, bill))
            raise

    def _send(self) -> None:
        work, claim = self.work, self.work.claim
        messages = db.persist(partial(prompt.with_files, self.request.messages, work.turn, work.files))
        exchange = Exchange(get_provider(self.model.partition(":")[0]), self._emit)
        self.reply = exchange.reply
        pools.release()
        claim.on_end = exchange.abort
        try:
            with self.draft:
                exchange.perform(replace(self.request, messages=messages), seconds=claim.seconds_left)
        finally:
            claim.on_end = None
            del messages  # a failure's traceback keeps this frame until the garbage collector comes

    def _describe(self, span: tracing.Span) -> None:
        reply, usage = self.reply, self.reply.usage
        span.set({"response.id": str(reply.id), "response.finish_reasons": [reply.finish]})
        if usage:
            span.set({"usage.input_tokens": usage.input_tokens, "usage.output_tokens": usage.output_tokens})
        if span.wants_content:
            private = {name for name, tool in self.work.agent.all_tools.items() if tool.private}
            sent = [(message.role, message.blocks) for message in self.request.messages]
            span.set_messages(sent, reply.blocks, reply.finish or "", private)

    def _emit(self, channel: str, text: str) -> None:
        self.generated = True
        if text and self.is_shown:
            self.draft.add(channel, text)

    def _take_call(self) -> ModelCall | None:
        """None if a commit whose acknowledgement was lost has already recorded this attempt."""
        call = self.work.model_call
        if call is None or call.pk != self.call_id:
            return None
        self.work.model_call = None
        return call

    def _record_reply(self, bill: ledger.Bill, outcome: Outcome) -> None:
        if call := self._take_call():
            ledger.complete(call, bill, self.reply.finish or "")
            outcome()

    def _record_failure(self, bill: ledger.Bill, error: ModelError | ConfigurationError) -> None:
        if not (call := self._take_call()):
            return
        work, turn = self.work, self.work.turn
        message = str(error)
        if isinstance(error, ModelError):
            message = gettext(errors.MESSAGES.get(error.code, errors.MESSAGES[ModelError.code]))
        ledger.fail(call, bill, {"code": error.code, "message": message}, str(error))

        if work.claim.seconds_left <= 0:
            return  # the loop names the real cause
        if not _find_remedy(work, call, error):
            turns.fail(turn, error.code, message, str(error))

    def _bill_late(self, bill: ledger.Bill) -> None:
        with locked_turn(self.work.claim.turn_id) as turn:
            ledger.bill_late(self.call_id, turn, bill)


def _find_remedy(work: Work, call: ModelCall, error: ModelError | ConfigurationError) -> bool:
    if call.summary:
        return (
            summarising.after_failure(work, call.summary, error.code)
            or setbacks.after_failure(work, error)
            or summarising.go_on_without(work)
        )
    if setbacks.after_failure(work, error):
        return True
    return isinstance(error, ModelError) and omissions.leave_out_suspects(
        work, error.code, words_may_be_the_cause=errors.may_be_caused_by_words(error)
    )
