"""Passing a request through the project's middleware, on its way to a model."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, get_args

from django.utils.module_loading import import_string

from agentkit.blocks import calls_of
from agentkit.conf import settings
from agentkit.definitions import registry
from agentkit.definitions.agents import Middleware
from agentkit.definitions.context import ToolContext
from agentkit.engine import turn_context
from agentkit.engine.crashes import CRASHES, ClaimLost
from agentkit.engine.prompt.files import with_files
from agentkit.engine.runner.model_request import ModelRequest
from agentkit.engine.runner.run import TurnRun
from agentkit.engine.tool_context import project_code_with_context
from agentkit.exceptions import ModelError, shorten
from agentkit.logs import report
from agentkit.providers import PromptMessage, Reply, Request
from agentkit.providers.history import inline_text_file
from agentkit.providers.types import Finish
from agentkit.sql.retries import is_transient, retrying
from agentkit.text import clean, jsonable

_TEXTS_OF_BLOCK = {"text": ["text"], "reasoning": ["text"], "tool_call": ["id", "name", "arguments"]}

# Those whose own code is running. A reasoning step that one of them takes must not come back to it.
_at_work: ContextVar[tuple[Middleware, ...]] = ContextVar("agentkit_middleware_at_work", default=())


class MiddlewareFailed(ModelError):
    code = "middleware_failed"


def _of_agent(run: TurnRun) -> Sequence[Middleware]:
    host = run.turn.engine_options.middleware_of if run.turn.parent_turn_id else None
    return (registry.agents[host] if host else run.agent).middleware


def applies_to(run: TurnRun) -> bool:
    return bool(settings.MIDDLEWARE or _of_agent(run))


class Chain:
    """One request's way through the middleware of the settings, then that of the agent, and then to the provider."""

    def __init__(self, run: TurnRun, request: Request, last: ModelRequest, *, is_capped: bool) -> None:
        self._run = run
        self._request = request
        self._last = last
        self._is_capped = is_capped
        self._thread = 0
        self.innermost = "MIDDLEWARE"  # the name of the last one that the request has reached

    def get_reply(self) -> Reply:
        """Whatever goes wrong in the middleware is a `ModelError`, so that what was spent is still recorded."""
        run = self._run
        self._thread = threading.get_ident()
        messages = retrying(partial(with_files, self._request.messages, run.turn, run.files))
        try:
            functions = [*map(import_string, settings.MIDDLEWARE), *_of_agent(run)]
            functions = [each for each in functions if each not in _at_work.get()]
            with project_code_with_context(run.turn) as context:
                reply = self._through(functions, context, _own_copy(self._request, messages), stream=True)
        except (ModelError, ClaimLost, *CRASHES):
            raise
        except Exception as error:
            if error is self._last.failure:
                raise
            raise MiddlewareFailed(report(error, "A middleware raised"), transient=is_transient(error)) from None
        if not self._last.has_succeeded:  # a provider takes back only the state that it gave for this very prompt
            for block in reply.blocks:
                block.pop("state", None)  # type: ignore[typeddict-item]
        return reply

    def _through(self, functions: Sequence[Middleware], context: ToolContext, request: Request, stream: bool) -> Reply:
        if not functions:
            allowed = self._allowed(request)
            with turn_context.engine_code():  # so that no connection is held while the model is asked
                return self._last.send(allowed, stream=stream)
        function, *inner = functions
        name = self.innermost = _name_of(function)
        at_work = _at_work.get()
        may_stream = stream

        def get_reply(request: Request, *, stream: bool = True) -> Reply:
            if not isinstance(request, Request):
                raise TypeError(f"Middleware {name} must give get_reply a Request, not {type(request).__name__}.")
            with _as_at_work(at_work):
                return self._through(inner, context, request, may_stream and stream)

        with _as_at_work((*at_work, function)):
            return _checked_copy(function(context, request, get_reply), name)

    def _allowed(self, request: Request) -> Request:
        """The model call's row in the ledger, and what it has reserved, are for one request to one model."""
        original = self._request
        if self._last.has_begun:
            raise RuntimeError("A request can be sent only once. To have it sent again, raise a transient ModelError.")
        if threading.get_ident() != self._thread:  # the request could outlive its row, and its cost be lost
            raise RuntimeError("Middleware must call get_reply on its own thread. For a time limit, set TIMEOUT.")
        if request.model != original.model:
            raise ValueError("Middleware can't change the model. Choose it with a function as the Agent's model.")
        if self._is_capped and original.max_tokens:
            request = replace(request, max_tokens=min(request.max_tokens or original.max_tokens, original.max_tokens))
        # New messages, since a protocol notes on them how it rendered all those before.
        return replace(request, messages=[replace(message) for message in request.messages])


@contextmanager
def _as_at_work(functions: tuple[Middleware, ...]) -> Iterator[None]:
    token = _at_work.set(functions)
    try:
        yield
    finally:
        _at_work.reset(token)


def _name_of(function: Callable[..., Any]) -> str:
    function = function.func if isinstance(function, partial) else function
    named: Any = function if hasattr(function, "__qualname__") else type(function)
    return clean(shorten(f"{named.__module__}.{named.__qualname__}", 200))


def _own_copy(request: Request, messages: Sequence[PromptMessage]) -> Request:
    """Middleware may change it in place. Text files become text, so that one which masks words can't miss them."""
    copies = [replace(each, blocks=[inline_text_file(block).copy() for block in each.blocks]) for each in messages]
    return replace(request, messages=copies, tools=deepcopy(request.tools), settings=deepcopy(request.settings))


def _checked_copy(reply: object, name: str) -> Reply:
    """A copy, since it may be kept in a cache, and both the engine and other middleware write in what they get."""
    if not isinstance(reply, Reply):
        raise TypeError(f"Middleware {name} must return a Reply, not {type(reply).__name__}.")
    if reply.finish not in (None, *get_args(Finish)):
        raise ValueError(f"Middleware {name} returned a reply with the unknown finish {shorten(repr(reply.finish))}.")
    blocks = jsonable(list(reply.blocks))
    for block in blocks:
        texts = _TEXTS_OF_BLOCK.get(block.get("type", "")) if isinstance(block, dict) else None
        if not (texts and all(isinstance(block.get(key), str) for key in texts)):
            raise ValueError(f"Middleware {name} returned a block that no reply can have: {shorten(repr(block))}")
    return replace(reply, blocks=blocks, finish=reply.finish or ("tool_calls" if calls_of(blocks) else "stop"))
