"""Functions that are meant to be wrapped for a while. `agentkit.testing` stands on these, and patches nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Concatenate, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class Seam(Generic[P, R]):
    """A decorator. The function is called as usual, through whatever wrappers are in place."""

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        self._wrappers: list[Callable[..., R]] = []

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        function = self._function
        for wrapper in tuple(self._wrappers):
            function = partial(wrapper, function)
        return function(*args, **kwargs)

    @contextmanager
    def wrapped_by(self, wrapper: Callable[Concatenate[Callable[P, R], P], R]) -> Iterator[None]:
        """Meanwhile, on every thread, `wrapper` gets the function and its arguments. The latest is the outermost."""
        entry = partial(wrapper)  # an object of its own, since one wrapper may be in place twice
        self._wrappers.append(entry)
        try:
            yield
        finally:
            self._wrappers.remove(entry)
