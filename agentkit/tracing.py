"""OpenTelemetry spans, named after the GenAI conventions. Without that package they cost nothing."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from agentkit.conf import settings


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
    headers: dict[str, str] = {}
    if _tracer():
        _api().propagate.inject(headers)
    return {name: value for name, value in headers.items() if name != "baggage"}


class Span:
    def __init__(self, span: Any = None) -> None:
        self._span = span

    def set(self, attributes: Mapping[str, Any]) -> None:
        if self._span:
            self._span.set_attributes(
                {f"gen_ai.{key}": value for key, value in attributes.items() if value is not None}
            )

    @property
    def wants_content(self) -> bool:
        return self._span is not None and settings.TRACE_CONTENT

    def fail(self, code: str) -> None:
        if self._span:
            self._span.set_attribute("error.type", code)
            self._span.set_status(_api().trace.StatusCode.ERROR)


@contextmanager
def span(
    operation: str, name: str, attributes: Mapping[str, Any], parent: Mapping[str, str] | None = None
) -> Iterator[Span]:
    if (tracer := _tracer()) is None:
        yield Span()
        return
    api = _api()
    with tracer.start_as_current_span(
        f"{operation} {name}",
        context=api.propagate.extract(parent) if parent else None,
        kind=api.trace.SpanKind.CLIENT if operation == "chat" else api.trace.SpanKind.INTERNAL,
        # An exception's text may be content.
        record_exception=False,
        set_status_on_exception=False,
    ) as started:
        (current := Span(started)).set({"operation.name": operation, **attributes})
        try:
            yield current
        except Exception as error:
            current.fail(str(getattr(error, "code", type(error).__name__)))
            raise
