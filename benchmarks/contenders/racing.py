"""The task and the stopwatch that every contender shares."""

import os
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from benchmarks.harness.remote import serve

DATABASE_URL = os.environ["BENCH_OWN_DATABASE"]
MODEL_URL = os.environ["BENCH_MODEL_URL"]
MODEL = "bench"
API_KEY = "unused"
INSTRUCTIONS = "Follow the script."
LIMIT = 1000  # of steps, in place of each library's lower default


def double(number: int) -> str:
    """Double a number."""
    return str(2 * number)


def race(run: Callable[[str], str], *distributions: str) -> None:
    """`run` takes a turn in a new conversation, from the user's message to the answer."""

    def versions() -> list[str]:
        return [f"{name} {version(name)}" for name in distributions]

    def turn(script: str) -> dict[str, Any]:
        began = time.perf_counter()
        answer = run(script)
        return {"seconds": time.perf_counter() - began, "answer": answer}

    serve(versions, turn)
