"""The steps that call a model, for a reply or for a summary."""

import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from django.utils.translation import gettext

from agentkit import tracing
from agentkit.engine import limits, tenant_settings
from agentkit.engine.crashes import ClaimLost
from agentkit.engine.locks import locked_turn
from agentkit.engine.prompt import assembly, snapshots, summaries, summary_prompt
from agentkit.engine.prompt.files import with_files
from agentkit.engine.runner import back_off, remedies, replies, summarising
from agentkit.engine.runner.run import Director, Step, TurnRun
from agentkit.engine.transitions import ledger, turns
from agentkit.exceptions import ConfigurationError, LimitExceeded, ModelError
from agentkit.providers import Reply, Request, catalog, errors, json_actions, prices
from agentkit.providers.exchange import Exchange
from agentkit.sql import pools
from agentkit.sql.retries import retrying
from agentkit.streaming.drafts import DraftWriter


class ModelDirector(Director):
    """The director of every ordinary agent: it asks the model."""

    is_repeatable = True

    def next_step(self, run: TurnRun) -> Step[Any] | None:
        if run.retry_in:
            return back_off.next_step(run)
        try:
            return self._next_model_call(run)
        except (LimitExceeded, ConfigurationError) as error:
            turns.fail(run.turn, error.code, str(error))
            return None

    def _next_model_call(self, run: TurnRun) -> "ModelCallStep":
        turn = run.turn
        if not turn.model:
            turn.write(model=run.own_model)
        limits.check_budget(turn, run.agent.budget, run.model, run.tenant)
        run.history += turns.absorb_steering(turn)
        snapshot = snapshots.with_unlocked(run.snapshot, run.agent, run.history)
        run.snapshot = snapshots.store(snapshot, turn.conversation, run.stored_snapshots)
        if turn.snapshot_id != run.snapshot.pk:
            turn.write(snapshot=run.snapshot)
        if run.model_call:  # opened by a commit whose acknowledgement was lost, and never sent
            ledger.abandon(turn, ledger.Status.INTERRUPTED)

        options = catalog.settings_for(run.model, run.agent.model_settings, run.tenant)
        max_tokens = options.pop("max_tokens", None)
        if plan := summarising.plan(run, max_tokens):
            return SummaryStep(run, plan, max_tokens, options)
        return ReplyStep(run, max_tokens, options)


@dataclass
class Attempt:
    """The outcome of one model call. After an error, `reply` holds only what is known to have been spent."""

    reply: Reply
    bill: ledger.Bill
    error: ModelError | ConfigurationError | None
    verdict: replies.Verdict | None = None


class ModelCallStep(Step[Attempt]):
    """What the two below share. Making one opens its row in the ledger, so that a killed attempt is on record."""

    def __init__(self, run: TurnRun, request: Request, *, is_streamed: bool, plan: summaries.Plan | None) -> None:
        self.run = run
        self.model = run.model
        self.is_streamed = is_streamed  # to those who watch the turn
        reservation, self.request = limits.reserve(run.turn.conversation, run.tenant, self.model, request)
        run.model_call = ledger.open_model_call(run.turn, self.model, reservation=reservation, summary=plan)
        self.model_call_id = run.model_call.pk
        self._draft = DraftWriter(self.model_call_id, run.turn.watched_as)
        self._reply = Reply()
        self._has_generated = False

    def perform(self) -> Attempt:
        began = time.monotonic()
        failure = None
        try:
            with tracing.span("chat", self.request.model, {"request.model": self.model}) as span:
                self._send()
                self._describe(span)
        except (ModelError, ConfigurationError) as error:
            failure = error
        reply = self._reply
        latency_ms = round((time.monotonic() - began) * 1000)
        cost = prices.cost_of(self.model, reply, self.run.tenant)
        bill = ledger.Bill(reply.usage, cost, latency_ms, generated=self._has_generated or not failure)
        return Attempt(reply, bill, failure)

    def record(self, outcome: Attempt) -> None:
        run = self.run
        model_call = run.model_call
        if model_call is None or model_call.pk != self.model_call_id:
            return  # a commit whose acknowledgement was lost has recorded it
        run.model_call = None
        error = outcome.error
        if error is None:
            ledger.complete(model_call, outcome.bill, outcome.reply.finish or "")
            self.record_reply(outcome)
            return
        message = _message_for_owner(error)
        detail = tenant_settings.detail_of(error)
        ledger.fail(model_call, outcome.bill, {"code": error.code, "message": message}, detail)
        is_out_of_time = run.claim.seconds_left <= 0  # then the loop names the real cause
        if not (is_out_of_time or self.find_remedy(error)):
            turns.fail(run.turn, error.code, message, detail)

    def record_late(self, outcome: Attempt) -> None:
        def bill() -> None:
            with locked_turn(self.run.claim.turn_id) as turn:
                ledger.bill_late(self.model_call_id, turn, outcome.bill)

        retrying(bill)

    def record_reply(self, outcome: Attempt) -> None:
        raise NotImplementedError

    def find_remedy(self, error: ModelError | ConfigurationError) -> bool:
        """Whether the error has been dealt with. If not, it fails the turn."""
        raise NotImplementedError

    def _send(self) -> None:
        run = self.run
        messages = retrying(partial(with_files, self.request.messages, run.turn, run.files))
        exchange = Exchange(tenant_settings.provider_for(run.turn, self.model, run.tenant), self._on_text)
        self._reply = exchange.reply
        pools.release()
        run.claim.on_end = exchange.abort
        try:
            with self._draft:
                exchange.perform(replace(self.request, messages=messages), seconds=run.claim.seconds_left)
        finally:
            run.claim.on_end = None
            del messages  # a failure's traceback keeps this frame until the garbage collector comes

    def _on_text(self, channel: str, text: str) -> None:
        self._has_generated = True
        if text and self.is_streamed:
            self._draft.add(channel, text)

    def _describe(self, span: tracing.Span) -> None:
        reply = self._reply
        span.set({"response.id": str(reply.id), "response.finish_reasons": [reply.finish]})
        if usage := reply.usage:
            span.set({"usage.input_tokens": usage.input_tokens, "usage.output_tokens": usage.output_tokens})
        if span.wants_content and not self._may_have_private_text():
            # A tool that the agent no longer has may have been private.
            public = {name for name, tool in self.run.agent.all_tools.items() if not tool.private}
            sent = [(message.role, message.blocks) for message in self.request.messages]
            span.set_messages(sent, reply.blocks, reply.finish or "", public)

    def _may_have_private_text(self) -> bool:
        """A request for a summary or a JSON action has tool calls as plain text, where they can't be picked out."""
        run = self.run
        if isinstance(self, ReplyStep) and run.snapshot.tool_calling == "native":
            return False
        called = (message.tool_execution for message in run.history if message.tool_execution)
        return any(each.private for each in called) or any(tool.private for tool in run.agent.all_tools.values())


class ReplyStep(ModelCallStep):
    """Asks the model for its next reply: an answer, or tool calls."""

    def __init__(self, run: TurnRun, max_tokens: int | None, options: dict[str, Any]) -> None:
        has_new_prefix = run.turn.conversation.has_summaries or run.has_omissions
        self.state_scope = assembly.state_scope(run.model, run.snapshot, run.history if has_new_prefix else ())
        prompt = run.assembler.request_for(run.snapshot, run.history, run.turn, self.state_scope)
        request = Request(model=run.model.partition(":")[2], max_tokens=max_tokens, settings=options, **prompt)
        if run.snapshot.tool_calling == "json":
            request = json_actions.render_request(request)
        # Text that no check has passed yet, or a raw action, is not for the owner's eyes.
        is_streamed = run.snapshot.tool_calling == "native" and not run.agent.all_checks
        super().__init__(run, request, is_streamed=is_streamed, plan=None)

    def perform(self) -> Attempt:
        attempt = super().perform()
        if attempt.error is None:
            try:
                attempt.verdict = retrying(partial(replies.judge, self.run, attempt.reply))
            except ClaimLost:
                self.record_late(attempt)
                raise
        return attempt

    def record_reply(self, outcome: Attempt) -> None:
        assert outcome.verdict
        replies.record(self.run, outcome.verdict, self.state_scope, str(outcome.reply.id))

    def find_remedy(self, error: ModelError | ConfigurationError) -> bool:
        return remedies.after_failure(self.run, error) or remedies.last_resort(self.run, error)


class SummaryStep(ModelCallStep):
    """Asks the model to summarise the older part of the history."""

    def __init__(self, run: TurnRun, plan: summaries.Plan, max_tokens: int | None, options: dict[str, Any]) -> None:
        self.plan = plan
        prompt = summary_prompt.request_for(run.history, plan)
        settings = summarising.settings_from(options)
        request = Request(model=run.model.partition(":")[2], max_tokens=max_tokens, settings=settings, **prompt)
        super().__init__(run, request, is_streamed=False, plan=plan)

    def record_reply(self, outcome: Attempt) -> None:
        summarising.record(self.run, self.plan, outcome.reply)

    def find_remedy(self, error: ModelError | ConfigurationError) -> bool:
        return summarising.after_failure(self.run, self.plan, error)


def _message_for_owner(error: ModelError | ConfigurationError) -> str:
    """A provider's own words are for staff only."""
    if isinstance(error, ModelError):
        return gettext(errors.MESSAGES.get(error.code, errors.MESSAGES[ModelError.code]))
    return str(error)
