"""Each verb for async callers. They wrap the sync ones: there is one engine."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from asgiref.sync import sync_to_async

from agentkit.engine.verbs import approvals, control, conversations, exporting, sending, waiting
from agentkit.models import Turn

P = ParamSpec("P")
R = TypeVar("R")


def twin(verb: Callable[P, R]) -> Callable[P, Coroutine[Any, Any, R]]:
    @wraps(verb)
    async def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        return await sync_to_async(verb)(*args, **kwargs)

    wrapper.__name__ = wrapper.__qualname__ = f"a{verb.__name__}"
    return wrapper


astart = twin(conversations.start)
aadd_message = twin(conversations.add_message)
asend = twin(sending.send)
arun = twin(waiting.run)
acancel = twin(control.cancel)
aretry = twin(control.retry)
aapprove = twin(approvals.approve)
adeny = twin(approvals.deny)
aexport = twin(exporting.export)


async def await_for(turn: Turn, timeout: float | None = 30) -> Turn:
    """As `wait_for`, but it sleeps on the event loop, so other ORM calls go on meanwhile."""
    await sync_to_async(waiting.refuse_in_transaction)("await_for")
    for pause in waiting.pauses(timeout):
        await asyncio.sleep(pause)
        turn, is_settled = await sync_to_async(waiting.look_at)(turn.pk)
        if is_settled:
            break
    return turn
