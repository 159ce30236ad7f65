import inspect
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any, NoReturn
from unittest import TestCase

from celery import current_app

from agentkit.engine import dispatch
from agentkit.providers import pool
from agentkit.testing.model import Misuse


class forbid_real_models:
    """A context manager, or with its parentheses a decorator, within which a request to a model over HTTP is an error.

    No turn is sent to the broker either, where a real worker might take it.
    """

    def __enter__(self) -> None:
        self._entered = ExitStack()
        self._entered.enter_context(pool.borrow.wrapped_by(_refuse))
        self._entered.enter_context(dispatch.publish.wrapped_by(_publish_only_if_eager))

    def __exit__(self, *_: object) -> None:
        self._entered.close()

    def __call__(self, test: Callable[..., Any]) -> Any:
        if not isinstance(test, type):
            return _decorate_function(test)
        return _decorate_test_case(test) if issubclass(test, TestCase) else _decorate_test_methods(test)


def _refuse(borrow: object, base_url: str) -> NoReturn:
    raise Misuse(f"A test tried to call a real model at {base_url}. Wrap it in a ScriptedModel.")


def _publish_only_if_eager(publish: Callable[..., bool], row_id: str, task_name: str = dispatch.TASK_NAME) -> bool:
    """An eager task runs in this process, where the ban holds."""
    return publish(row_id, task_name) if current_app.conf.task_always_eager else True


def _decorate_function(test: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        with forbid_real_models():
            return test(*args, **kwargs)

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        with forbid_real_models():
            return await test(*args, **kwargs)

    return wraps(test)(run_async if inspect.iscoroutinefunction(test) else run)


def _decorate_test_methods(tests: type) -> type:
    """For a plain class, as pytest collects them."""
    for name, method in inspect.getmembers(tests, callable):
        if not name.startswith("test"):
            continue
        declared = inspect.getattr_static(tests, name)
        if isinstance(declared, staticmethod | classmethod):
            setattr(tests, name, type(declared)(_decorate_function(declared.__func__)))
        else:
            setattr(tests, name, _decorate_function(method))
    return tests


def _decorate_test_case(case: Any) -> Any:
    """From `setUpClass` on, so that `setUp` and `setUpTestData` are covered too."""
    set_up = case.setUpClass.__func__

    def set_up_class(cls: Any) -> None:
        cls.enterClassContext(forbid_real_models())
        set_up(cls)

    case.setUpClass = classmethod(set_up_class)
    return case
