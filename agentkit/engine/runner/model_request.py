"""Sending a model call's request to its provider: what watchers see of it, its span, and what it costs."""

import time
from dataclasses import replace
from functools import partial

from agentkit import tracing
from agentkit.engine import tenant_settings
from agentkit.engine.prompt.files import with_files
from agentkit.engine.runner.run import TurnRun
from agentkit.engine.transitions import ledger
from agentkit.providers import Reply, Request, prices
from agentkit.providers.exchange import Exchange
from agentkit.sql import pools
from agentkit.sql.retries import retrying
from agentkit.streaming.drafts import DraftWriter


class ModelRequest:
    """It is sent at most once. Afterwards it says what the provider did, whatever middleware has made of that."""

    def __init__(self, run: TurnRun, model_call_id: str, *, is_streamed: bool) -> None:
        self._run = run
        self._model = run.model
        self._is_streamed = is_streamed  # to those who watch the turn
        self._draft = DraftWriter(model_call_id, run.turn.watched_as)
        self._reply = Reply()  # after a failure, it holds only what is known to have been spent
        self._has_generated = False
        self.bill: ledger.Bill | None = None
        self.finish = ""
        self.failure: Exception | None = None
        self.has_begun = False
        self.has_succeeded = False

    def send(self, request: Request, *, stream: bool = True) -> Reply:
        self.has_begun = True
        self._is_streamed = self._is_streamed and stream
        began = time.monotonic()
        try:
            with tracing.span("chat", request.model, {"request.model": self._model}) as span:
                self._exchange(request)
                self._describe(span, request)
            self.has_succeeded = True
            self.finish = self._reply.finish or ""
            return self._reply
        except Exception as error:
            self.failure = error
            raise
        finally:
            latency_ms = round((time.monotonic() - began) * 1000)
            cost = prices.cost_of(self._model, self._reply, self._run.tenant)
            self.bill = ledger.Bill(self._reply.usage, cost, latency_ms, self._has_generated or self.has_succeeded)

    def _exchange(self, request: Request) -> None:
        run = self._run
        messages = retrying(partial(with_files, request.messages, run.turn, run.files))
        exchange = Exchange(tenant_settings.provider_for(run.turn, self._model, run.tenant), self._on_text)
        self._reply = exchange.reply
        pools.release()
        run.claim.on_end = exchange.abort
        try:
            with self._draft:
                exchange.perform(replace(request, messages=messages), seconds=run.claim.seconds_left)
        finally:
            run.claim.on_end = None
            del messages  # a failure's traceback keeps this frame until the garbage collector comes

    def _on_text(self, channel: str, text: str) -> None:
        self._has_generated = True
        if text and self._is_streamed:
            self._draft.add(channel, text)

    def _describe(self, span: tracing.Span, request: Request) -> None:
        reply = self._reply
        span.set({"response.id": str(reply.id), "response.finish_reasons": [reply.finish]})
        if usage := reply.usage:
            span.set({"usage.input_tokens": usage.input_tokens, "usage.output_tokens": usage.output_tokens})
        if span.wants_content and not self._may_have_private_text(request):
            # A tool that the agent no longer has may have been private.
            public = {name for name, tool in self._run.agent.all_tools.items() if not tool.private}
            sent = [(message.role, message.blocks) for message in request.messages]
            span.set_messages(sent, reply.blocks, reply.finish or "", public)

    def _may_have_private_text(self, request: Request) -> bool:
        """A request for a summary or a JSON action has tool calls as plain text, where they can't be picked out."""
        run = self._run
        if request.purpose != "summary" and run.snapshot.tool_calling == "native":
            return False
        called = (message.tool_execution for message in run.history if message.tool_execution)
        return any(each.private for each in called) or any(tool.private for tool in run.agent.all_tools.values())
