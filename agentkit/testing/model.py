import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from agentkit.blocks import Block, ToolCall, text_block, text_of
from agentkit.conf import PLATFORM, TenantSettings
from agentkit.engine import dispatch
from agentkit.exceptions import ModelError
from agentkit.providers import InProcess, Provider, Request, Usage, catalog
from agentkit.text import as_text, jsonable


class Misuse(BaseException):
    """Not an Exception, so that it reaches the test instead of becoming a failed turn."""


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A step in which the model asks for a tool."""
    return {"type": "tool_call", "id": "", "name": name, "arguments": json.dumps(jsonable(arguments))}


@dataclass(frozen=True)
class Prompt:
    model: str
    instructions: str
    tools: list[str]
    messages: list[tuple[str, str]]  # each one's role and text
    own_provider: Mapping[str, Any] = field(default_factory=dict, repr=False)  # the tenant's entry for it, if any
    images: list[str] = field(default_factory=list)  # the names of those that it shows, the user's and the tools'

    @property
    def results(self) -> list[str]:
        """What tools have given since the user last spoke."""
        asked = max(index for index, (role, _) in enumerate(self.messages) if role == "user")
        return [text for role, text in self.messages[asked:] if role == "tool"]


@dataclass(frozen=True, kw_only=True)
class _ScriptedProvider(Provider):
    answer: Callable[[str, Request], list[Block]]


class _ScriptedProtocol(InProcess):
    provider: _ScriptedProvider

    def respond(self, request: Request) -> None:
        self.reply.blocks = self.provider.answer(f"{self.provider.alias}:{request.model}", request)
        self.reply.usage = Usage(input_tokens=10, output_tokens=10)
        self.emit("text", text_of(self.reply.blocks))


class ScriptedModel:
    """While entered, it answers for every model, and nothing is sent to Celery.

    A step is text, a `call(...)`, a list of those, a `ModelError`, data for a typed output, or a function from the
    `Prompt` to a step. `then` is the step for every request after the script.
    """

    def __init__(self, *steps: Any, then: Any = None) -> None:
        self.steps = list(steps)
        self.then = then
        self.prompts: list[Prompt] = []

    def will(self, *steps: Any) -> None:
        self.steps += steps

    def __enter__(self) -> Self:
        self._entered = ExitStack()
        self._entered.enter_context(catalog.get_provider.wrapped_by(self._provider))
        self._entered.enter_context(dispatch.publish.wrapped_by(lambda publish, *hint: True))
        return self

    def __exit__(self, *_: object) -> None:
        self._entered.close()

    def _provider(
        self, get_provider: object, alias: str, tenant: TenantSettings = PLATFORM, fetch_key: object = None
    ) -> Provider:
        """It stands in for every provider, even one that has no key or does not exist."""
        protocol = f"{__name__}.{_ScriptedProtocol.__name__}"
        unused: dict[str, Any] = {"base_url": "", "api_key": "", "timeout": 0, "headers": {}, "quirks": frozenset()}
        answer = partial(self._answer, tenant.own_providers.get(alias, {}))
        return _ScriptedProvider(alias=alias, protocol=protocol, stream=True, answer=answer, **unused)

    def _answer(self, own_provider: Mapping[str, Any], model: str, request: Request) -> list[Block]:
        messages: list[tuple[str, str]] = [
            (message.role, text_of(blocks))
            for message in request.messages
            if not message.is_from_tools
            for blocks in ([[block] for block in message.blocks] if message.role == "tool" else [message.blocks])
        ]
        files = [block for message in request.messages for block in message.blocks if block["type"] == "file"]
        images = [file["name"] for file in files if file["media_type"].startswith("image/")]
        tools = [tool["name"] for tool in request.tools]
        prompt = Prompt(model, request.instructions, tools, messages, own_provider, images)
        self.prompts.append(prompt)
        step = self.steps.pop(0) if self.steps else self.then
        if step is None:
            raise Misuse(f"The script has no step for request {len(self.prompts)}, which ends with: {messages[-1]}")
        try:
            step = step(prompt) if callable(step) else step
        except Exception as error:
            if not isinstance(error, ModelError):
                raise Misuse(f"The script's function raised {error!r}") from error
            step = error
        if isinstance(step, ModelError):
            # A test should not sit through the backoff.
            raise ModelError(str(step), code=step.code, transient=step.transient, retry_after=step.retry_after or 0)
        parts = step if isinstance(step, list) and any(map(_is_call, step)) else [step]
        return [part.copy() if _is_call(part) else text_block(as_text(jsonable(part))) for part in parts]


def _is_call(step: Any) -> bool:
    return isinstance(step, dict) and step.get("type") == "tool_call"
