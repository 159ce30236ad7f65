"""The task and the stopwatch that every contender shares."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

from benchmarks.harness.remote import serve

DATABASE_URL = os.environ["BENCH_OWN_DATABASE"]
MODEL_URL = os.environ["BENCH_MODEL_URL"]
IS_DURABLE = os.environ.get("BENCH_STORES") != "nothing"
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


def race_together(loop: asyncio.Runner, stream: Callable[[str], Awaitable[tuple[str, str]]]) -> None:
    """`stream` takes a turn and reads its text as it is typed. It gives all of that text, and the answer."""

    async def gather(script: str, count: int) -> list[tuple[str, str]]:
        return await asyncio.gather(*(stream(script) for _ in range(count)))

    serve_bursts(lambda script, count: loop.run(gather(script, count)))


def serve_bursts(take_turns: Callable[[str, int], list[tuple[str, str]]]) -> None:
    def burst(script: str, count: int) -> dict[str, Any]:
        began = time.monotonic()
        cpu_before = time.process_time()
        outcomes = take_turns(script, count)
        cost = {"seconds": time.monotonic() - began, "cpu": time.process_time() - cpu_before}
        return cost | {"outcomes": list(Counter(outcomes).items())}

    serve(burst)
