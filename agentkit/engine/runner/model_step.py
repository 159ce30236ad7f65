"""The steps that call a model, for a reply or for a summary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from django.utils.translation import gettext

from agentkit.definitions.registry import BUILT_PREFIX
from agentkit.engine import limits, tenant_settings
from agentkit.engine.crashes import ClaimLost
from agentkit.engine.locks import locked_turn
from agentkit.engine.prompt import assembly, snapshots, summaries, summary_prompt
from agentkit.engine.runner import back_off, middleware, remedies, replies, summarising
from agentkit.engine.runner.model_request import ModelRequest
from agentkit.engine.runner.run import Director, Step, TurnRun
from agentkit.engine.transitions import ledger, turns
from agentkit.exceptions import ConfigurationError, LimitExceeded, ModelError
from agentkit.models import Message, ModelCall
from agentkit.providers import Reply, Request, catalog, errors, json_actions
from agentkit.sql.retries import retrying


class ModelDirector(Director):
    """The director of every ordinary agent: it asks the model."""

    is_repeatable = True
    takes_steering = True

    def messages_to_check(self, run: TurnRun) -> Sequence[Message]:
        """A reply shows that all earlier turns' messages have been read, but not one that was added beside them."""
        replies = (each.sequence for each in reversed(run.history) if each.is_reply)
        last_reply = next(replies, 0)
        # A replay's history begins with its original's messages.
        own = (each for each in run.history if each.conversation_id == run.turn.conversation_id)
        return [each for each in own if each.sequence > last_reply or each.turn_id is None]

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
    """The outcome of one model call, as the turn is to take it. Middleware may have had a say in that."""

    reply: Reply
    error: ModelError | ConfigurationError | None = None
    verdict: replies.Verdict | None = None


class ModelCallStep(Step[Attempt]):
    """What the two below share. Making one opens its row in the ledger, so that a killed attempt is on record."""

    def __init__(self, run: TurnRun, request: Request, *, is_streamed: bool, plan: summaries.Plan | None) -> None:
        self.run = run
        reservation, self.request = limits.reserve(
            run.turn.conversation, run.tenant, run.model, request, run.counter_ids
        )
        run.model_call = ledger.open_model_call(run.turn, run.model, reservation=reservation, summary=plan)
        self.model_call_id = run.model_call.pk
        self._sent = ModelRequest(run, self.model_call_id, is_streamed=is_streamed)
        self._chain = None
        if middleware.applies_to(run):
            self._chain = middleware.Chain(run, self.request, self._sent, is_capped=reservation is not None)

    def perform(self) -> Attempt:
        try:
            attempt = self._ask()
            return attempt if attempt.error else self.judge(attempt)
        except ClaimLost:
            self._bill_late()
            raise

    def _ask(self) -> Attempt:
        try:
            return Attempt(self._chain.get_reply() if self._chain else self._sent.send(self.request))
        except (ModelError, ConfigurationError) as error:
            return Attempt(Reply(), error)

    def record(self, outcome: Attempt) -> None:
        run = self.run
        model_call = run.model_call
        if model_call is None or model_call.pk != self.model_call_id:
            return  # a commit whose acknowledgement was lost has recorded it
        run.model_call = None
        self._enter_in_ledger(model_call, outcome)
        error = outcome.error
        if error is None:
            self.record_reply(outcome)
            return
        is_out_of_time = run.claim.seconds_left <= 0  # then the loop names the real cause
        if not (is_out_of_time or self._is_dealt_with(error)):
            turns.fail(run.turn, error.code, _message_for_owner(error), tenant_settings.detail_of(error))

    def record_late(self, outcome: Attempt) -> None:
        self._bill_late()

    def judge(self, attempt: Attempt) -> Attempt:
        return attempt

    def record_reply(self, outcome: Attempt) -> None:
        raise NotImplementedError

    def find_remedy(self, error: ModelError | ConfigurationError) -> bool:
        """Whether the error has been dealt with. If not, it fails the turn."""
        raise NotImplementedError

    def _is_dealt_with(self, error: ModelError | ConfigurationError) -> bool:
        if isinstance(error, middleware.MiddlewareFailed):  # neither another model nor a shorter prompt would help
            return error.transient and remedies.back_off(self.run, None)
        return self.find_remedy(error)

    def _enter_in_ledger(self, model_call: ModelCall, outcome: Attempt) -> None:
        """What the provider did, or that it was not asked."""
        sent = self._sent
        if self._chain and not sent.has_begun:
            model_call.write(intercepted_by=self._chain.innermost)
        bill = sent.bill or ledger.NOTHING_SPENT
        failure = sent.failure if sent.has_begun else outcome.error
        if failure is None:
            ledger.complete(model_call, bill, sent.finish)
            return
        error = failure if isinstance(failure, ModelError | ConfigurationError) else ModelError(repr(failure))
        message = _message_for_owner(error)
        ledger.fail(model_call, bill, {"code": error.code, "message": message}, tenant_settings.detail_of(error))

    def _bill_late(self) -> None:
        def enter() -> None:
            with locked_turn(self.run.claim.turn_id) as turn:
                ledger.bill_late(self.model_call_id, turn, self._sent.bill or ledger.NOTHING_SPENT)

        retrying(enter)


class ReplyStep(ModelCallStep):
    """Asks the model for its next reply: an answer, or tool calls."""

    def __init__(self, run: TurnRun, max_tokens: int | None, options: dict[str, Any]) -> None:
        has_new_prefix = run.turn.conversation.has_summaries or run.has_omissions
        self.state_scope = assembly.state_scope(run.model, run.snapshot, run.history if has_new_prefix else ())
        prompt = run.assembler.request_for(run.snapshot, run.history, run.turn, self.state_scope)
        prompt["purpose"] = "reasoning" if run.agent.name.startswith(BUILT_PREFIX) else "reply"
        request = Request(model=run.model.partition(":")[2], max_tokens=max_tokens, settings=options, **prompt)
        if run.snapshot.tool_calling == "json":
            request = json_actions.render_request(request)
        # Text that no check has passed yet, or a raw action, is not for the owner's eyes.
        is_streamed = run.snapshot.tool_calling == "native" and not run.agent.all_checks
        super().__init__(run, request, is_streamed=is_streamed, plan=None)

    def judge(self, attempt: Attempt) -> Attempt:
        return replace(attempt, verdict=retrying(partial(replies.judge, self.run, attempt.reply)))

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
        prompt["purpose"] = "summary"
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
