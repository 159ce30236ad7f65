from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest import TestCase, mock

from celery import current_app

from agentkit.engine import dispatch
from agentkit.providers import pool
from agentkit.testing.model import Misuse


class forbid_real_models:
    """A context manager, or with its parentheses a decorator, within which a request to a model over HTTP is an error.

    No turn is sent to the broker either, where a real worker might take it.
    """

    def __init__(self) -> None:
        publish = dispatch.publish
        self._patches: list[Any] = [
            mock.patch.object(pool, "borrow", _refuse),
            mock.patch.object(dispatch, "publish", lambda pk: not current_app.conf.task_always_eager or publish(pk)),
        ]

    def __enter__(self) -> None:
        self._entered = ExitStack()
        for patch in self._patches:
            self._entered.enter_context(patch)

    def __exit__(self, *_: object) -> None:
        self._entered.close()

    def __call__(self, test: Callable[..., Any]) -> Any:
        if isinstance(test, type) and issubclass(test, TestCase):
            return _from_set_up_class(test)
        for patch in self._patches:
            test = patch(test)
        return test


def _from_set_up_class(case: Any) -> Any:
    """`mock.patch` would cover only the test methods, and not `setUp` or `setUpTestData`."""
    set_up = case.setUpClass.__func__

    def set_up_class(cls: Any) -> None:
        cls.enterClassContext(forbid_real_models())
        set_up(cls)

    case.setUpClass = classmethod(set_up_class)
    return case


def _refuse(base_url: str) -> None:
    raise Misuse(f"A test tried to call a real model at {base_url}. Wrap it in a ScriptedModel.")
