"""Seeing through partials, methods, callable objects and decorators to the function that a tool is made of.

`inspect.signature` does part of this. But it offers a keyword that a partial has bound as if it were a default, and it
doesn't say whose docstring and module apply.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice, takewhile
from types import FunctionType, MethodType
from typing import Any

from asgiref.sync import AsyncToSync, iscoroutinefunction
from django.db.transaction import Atomic

from agentkit.definitions.context import ToolContext
from agentkit.exceptions import ConfigurationError

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_CACHED_FUNCTION = type(cache(print))
_STOCK_DOCSTRING = inspect.getdoc(type.__call__)  # inherited by a `__call__` that has none
_MOST_LAYERS = 100  # in case wrappers form a loop


class Callee:
    """What a callable still takes once all that is bound has been left out."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._layers = list(islice(_layers_of(function), _MOST_LAYERS))
        self.bound: set[str] = set()  # the names of the arguments that a partial has fixed
        # A decorator that changes the parameters says so with a signature of its own.
        outer = list(takewhile(lambda layer: not _has_own_signature(layer), self._layers[:-1]))
        try:
            self._declared = inspect.signature(self._layers[len(outer)]).parameters
        except (TypeError, ValueError) as error:
            message = f"Python can't tell what {function!r} takes. Make the tool of a `def` that calls it."
            raise ConfigurationError(message) from error
        self.bound.update(*(layer.keywords for layer in self._layers if isinstance(layer, partial)))
        free = list(self._declared.values())
        for layer in reversed(outer):
            free = self._left_free_by(layer, free)
        self.context = free[0] if free and _is_context(free[0]) else None
        self.parameters = free[1:] if self.context else free

    def _left_free_by(self, layer: Any, free: list[inspect.Parameter]) -> list[inspect.Parameter]:
        if inspect.ismethod(layer) and not _is_call_of_wrapper(layer):
            return free[1:] if free and free[0].kind in _POSITIONAL else free
        if not isinstance(layer, partial) or _is_decorator(layer):
            return free
        try:
            taken = inspect.Signature(free).bind_partial(*layer.args, **layer.keywords).arguments
        except TypeError as error:
            raise ConfigurationError(f"A partial binds what {self.name} doesn't take: {error}.") from error
        left = []
        is_after_keyword = False
        for each in free:
            if each.name not in taken or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                is_moved = is_after_keyword and each.kind is each.POSITIONAL_OR_KEYWORD
                left.append(each.replace(kind=each.KEYWORD_ONLY) if is_moved else each)
            elif _is_context(each) and each.annotation is not each.empty and each.name not in layer.keywords:
                raise ConfigurationError(f"A partial binds the ToolContext of {self.name}. Bind by keyword instead.")
            else:
                self.bound.add(each.name)
                is_after_keyword = is_after_keyword or each.name in layer.keywords
        return left

    @property
    def binds_extra_keywords(self) -> bool:
        """Whether a partial fills its `**kwargs`."""
        return not self.bound <= self._declared.keys()

    @property
    def name(self) -> str:
        for layer in self._layers:
            if (name := getattr(layer, "__name__", "")) and name != "__call__":
                return str(name)
        return next((type(layer).__name__ for layer in self._layers if _is_object(layer)), "")

    @property
    def docstrings(self) -> list[str]:
        """One, or for a callable object perhaps two: its class's, and that of its `__call__`."""
        found = []
        for layer in self._layers:
            text = inspect.getdoc(layer)
            kind = type(layer)
            if not text or text == _STOCK_DOCSTRING:
                continue
            if _is_object(layer):
                if not text.startswith(f"{kind.__name__}("):  # a dataclass makes one up, which shows its defaults
                    found.append(text)
            elif text not in map(inspect.getdoc, (kind, partial)):  # which would describe only the wrapping
                return [*found, text]
        return found

    @property
    def namespace(self) -> dict[str, Any]:
        """Where the names in postponed annotations are looked up."""
        function = self._layers[-1]
        module = sys.modules.get(getattr(function, "__module__", ""))
        names: dict[str, Any] = getattr(function, "__globals__", vars(module) if module else {})
        owner = names.get(getattr(function, "__qualname__", "").partition(".")[0])
        return {**vars(owner), **names} if inspect.isclass(owner) else names

    @property
    def beneath_partials(self) -> Any:
        return next(layer for layer in self._layers if not isinstance(layer, partial) or _is_decorator(layer))

    def first_layer_of(self, kind: type) -> Any:
        return next((layer for layer in self._layers if isinstance(layer, kind)), None)

    @property
    def misfit(self) -> str | None:
        """`functools.wraps` gives a wrapper the parameters of what it wraps, whether or not it takes them."""
        wrapper = self._layers[0]
        if not (inspect.isfunction(wrapper) and hasattr(wrapper, "__wrapped__")):
            return None
        by_position = [self.context] if self.context and self.context.kind in _POSITIONAL else []
        given = [each for each in (self.context, *self.parameters) if each and each not in by_position]
        named = [each for each in given if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        required = {each.name: None for each in named if each.default is each.empty}
        signature = inspect.signature(wrapper, follow_wrapped=False)
        try:
            signature.bind(
                *by_position, **{each.name: None for each in named if each.name in signature.parameters} | required
            )
        except TypeError as error:
            return (
                f"has a decorator whose wrapper doesn't take the function's parameters: {error}. "
                "Make the tool of a plain `def` that calls it."
            )
        return None

    @property
    def is_async(self) -> bool:
        return _is_async(self._layers)

    @property
    def problem(self) -> str | None:
        """Two decorators that are common in Django projects act on an async function's call, and not on its run."""
        for depth, layer in enumerate(self._layers):
            if not _is_async(self._layers[depth + 1 :]):
                continue
            if isinstance(layer, _CACHED_FUNCTION):
                return "caches a coroutine, which can run only once. Cache the result inside the function instead."
            if _opens_transaction(layer):
                return "is async, so transaction.atomic would end before it began. Make it a plain `def`."
        return None


def _layers_of(layer: Any) -> Iterator[Any]:
    """From the callable itself to the function at its heart."""
    while True:
        yield layer
        if isinstance(layer, partial):
            layer = layer.__wrapped__ if _is_decorator(layer) else layer.func  # type: ignore[attr-defined]
        elif inspect.ismethod(layer):
            layer = layer.__self__ if _is_call_of_wrapper(layer) else layer.__func__
        elif isinstance(layer, AsyncToSync):
            layer = layer.awaitable
        elif hasattr(layer, "__wrapped__"):
            layer = layer.__wrapped__
        elif _is_object(layer) and isinstance(layer.__call__, MethodType | FunctionType):
            layer = layer.__call__
        else:
            return


def _is_object(layer: Any) -> bool:
    """An instance that is callable in its own right, and wraps nothing."""
    is_wrapper = isinstance(layer, partial | AsyncToSync) or hasattr(layer, "__wrapped__")
    return not (is_wrapper or inspect.isroutine(layer) or inspect.isclass(layer))


def _is_call_of_wrapper(method: Any) -> bool:
    """Its own parameters are `*args` and `**kwargs`, so those of what is wrapped are wanted."""
    return getattr(method, "__name__", "") == "__call__" and not _is_object(method.__self__)


def _is_decorator(layer: partial[Any]) -> bool:
    """As `wraps(function)(partial(with_retries, function))` is."""
    return hasattr(layer, "__wrapped__") and any(
        each is layer.__wrapped__ for each in (*layer.args, *layer.keywords.values())
    )


def _has_own_signature(layer: Any) -> bool:
    is_binding = inspect.ismethod(layer) or isinstance(layer, partial)  # these only pass on their function's
    return not is_binding and isinstance(getattr(layer, "__signature__", None), inspect.Signature)


def _is_async(layers: list[Any]) -> bool:
    exposed = takewhile(lambda layer: not isinstance(layer, AsyncToSync), layers)
    return any(iscoroutinefunction(layer) or inspect.isasyncgenfunction(layer) for layer in exposed)


def _opens_transaction(layer: Any) -> bool:
    is_from_contextlib = inspect.isfunction(layer) and layer.__globals__.get("__name__") == "contextlib"
    return is_from_contextlib and isinstance(inspect.getclosurevars(layer).nonlocals.get("self"), Atomic)


def _is_context(parameter: inspect.Parameter) -> bool:
    if parameter.annotation is parameter.empty:
        return parameter.name == "ctx"
    hint = parameter.annotation
    return hint is ToolContext or str(hint).strip("'\"").split(".")[-1] == "ToolContext"


def names_taken_by(function: Callable[..., Any]) -> list[str] | None:
    """The names of a function's parameters, or None if it takes any."""
    parameters = inspect.signature(function).parameters.values()
    return None if any(each.kind is each.VAR_KEYWORD for each in parameters) else [each.name for each in parameters]
