"""OpenTelemetry spans, named after the GenAI conventions. Without that package they cost nothing."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

from agentkit import metrics
from agentkit.blocks import Block
from agentkit.conf import settings
from agentkit.text import dumps, parse_object

# Where the conventions' words differ from ours.
_PROVIDER_NAMES = {
    "azure": "azure.ai.openai",
    "azure-responses": "azure.ai.openai",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
}
_FINISH_REASONS = {"tool_calls": "tool_call", "refusal": "content_filter"}


@cache
def _api() -> Any:
    try:
        import opentelemetry.propagate
        import opentelemetry.trace
    except ImportError:
        return None
    return opentelemetry


def _tracer() -> Any:
    api = _api()
    provider = api and api.trace.get_tracer_provider()
    return _tracer_of(provider) if provider and not isinstance(provider, api.trace.ProxyTracerProvider) else None


@cache
def _tracer_of(provider: Any) -> Any:
    return provider.get_tracer("agentkit")


def carrier() -> dict[str, str]:
    """The current trace, to keep on a turn's row. A message's headers would not survive a crash or a wait."""
    metrics.offer_health()  # every turn that is sent comes by here
    headers: dict[str, str] = {}
    if _tracer():
        _api().propagate.inject(headers)
    return {name: value for name, value in headers.items() if name != "baggage"}


def _model_attributes(model: str) -> dict[str, str]:
    alias, _, name = model.partition(":")
    return {"provider.name": _PROVIDER_NAMES.get(alias, alias), "request.model": name}


class Span:
    def __init__(self, span: Any = None) -> None:
        self._span = span
        # Kept for the metrics, which need no tracer.
        self.attributes: dict[str, Any] = {}
        self.error_type: str | None = None

    def set(self, attributes: Mapping[str, Any]) -> None:
        self.attributes |= attributes
        if self._span:
            self._span.set_attributes(
                {f"gen_ai.{key}": value for key, value in attributes.items() if value is not None}
            )

    def set_model(self, model: str) -> None:
        """As "provider:name", which is recorded as two attributes."""
        if model:
            self.set(_model_attributes(model))

    @property
    def wants_content(self) -> bool:
        return self._span is not None and settings.TRACE_CONTENT

    def set_messages(
        self,
        prompt: Iterable[tuple[str, Sequence[Block]]],
        reply: Sequence[Block],
        finish: str,
        public_tools: Collection[str],
    ) -> None:
        """`prompt` gives each message's role and blocks. Any other tool's arguments and results are left out."""

        def message(role: str, blocks: Sequence[Block]) -> dict[str, Any]:
            return {"role": role, "parts": [_part(block, public_tools) for block in blocks]}

        output = {**message("assistant", reply), "finish_reason": _FINISH_REASONS.get(finish, finish)}
        self.set({"input.messages": dumps([message(*each) for each in prompt]), "output.messages": dumps([output])})

    def fail(self, code: str) -> None:
        self.error_type = code
        if self._span:
            self._span.set_attribute("error.type", code)
            self._span.set_status(_api().trace.StatusCode.ERROR)


def _part(block: Block, public_tools: Collection[str]) -> dict[str, Any]:
    if block["type"] == "text" or block["type"] == "reasoning":
        return {"type": block["type"], "content": block["text"]}
    if block["type"] == "file":
        modality = "image" if block["media_type"].startswith("image/") else "document"
        return {"type": "file", "modality": modality, "mime_type": block["media_type"], "file_id": block["id"]}
    is_private = block["name"] not in public_tools or block.get("private")
    if block["type"] == "tool_result":
        return {"type": "tool_call_response", "id": block["id"], "response": None if is_private else block["text"]}
    arguments = None if is_private else _parsed(block["arguments"])
    return {"type": "tool_call", "id": block["id"], "name": block["name"], "arguments": arguments}


def _parsed(arguments: str) -> object:
    try:
        return parse_object(arguments)
    except ValueError:
        return arguments


@contextmanager
def span(
    operation: str, name: str, attributes: Mapping[str, Any], parent: Mapping[str, str] | None = None
) -> Iterator[Span]:
    """A `request.model` is given as "provider:name", and recorded as two attributes."""
    if operation == "invoke_agent":
        metrics.offer_health()
    if model := attributes.get("request.model"):
        attributes = {**attributes, **_model_attributes(model)}
    began = time.monotonic()
    with _started(operation, name, parent) as started:
        current = Span(started)
        current.set({"operation.name": operation, **attributes})
        try:
            yield current
        except Exception as error:
            current.fail(str(getattr(error, "code", type(error).__name__)))
            raise
        finally:
            if operation == "chat":
                metrics.record_model_call(time.monotonic() - began, current.attributes, current.error_type)


def _started(operation: str, name: str, parent: Mapping[str, str] | None) -> Any:
    if (tracer := _tracer()) is None:
        return nullcontext()
    api = _api()
    return tracer.start_as_current_span(
        f"{operation} {name}",
        context=api.propagate.extract(parent) if parent else None,
        kind=api.trace.SpanKind.CLIENT if operation == "chat" else api.trace.SpanKind.INTERNAL,
        # An exception's text may be content.
        record_exception=False,
        set_status_on_exception=False,
    )
