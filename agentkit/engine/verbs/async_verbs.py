"""Each verb for async callers. They wrap the sync ones: there is one engine."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from asgiref.sync import sync_to_async

from agentkit.engine.verbs import (
    answers,
    approvals,
    checking,
    control,
    conversations,
    exporting,
    people,
    rating,
    sending,
    waiting,
)
from agentkit.models import Turn

P = ParamSpec("P")
R = TypeVar("R")


def async_version_of(verb: Callable[P, R]) -> Callable[P, Coroutine[Any, Any, R]]:
    @wraps(verb)
    async def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        return await sync_to_async(verb)(*args, **kwargs)

    wrapper.__name__ = wrapper.__qualname__ = f"a{verb.__name__}"
    return wrapper


astart = async_version_of(conversations.start)
aadd_message = async_version_of(conversations.add_message)
asend = async_version_of(sending.send)
arun = async_version_of(waiting.run)
acancel: Callable[[Any], Coroutine[Any, Any, Any]] = async_version_of(control.cancel)
aretry = async_version_of(control.retry)
aapprove = async_version_of(approvals.approve)
adeny = async_version_of(approvals.deny)
amay_decide = async_version_of(approvals.may_decide)
aresolve = async_version_of(answers.resolve)
amark_checked = async_version_of(checking.mark_checked)
aredeliver = async_version_of(control.redeliver)
atake_over = async_version_of(people.take_over)
areply = async_version_of(people.reply)
ahand_back = async_version_of(people.hand_back)
arate = async_version_of(rating.rate)
aexport = async_version_of(exporting.export)


async def await_for(turn: Turn, timeout: float | None = 30) -> Turn:
    """As `wait_for`, but it sleeps on the event loop, so other ORM calls go on meanwhile."""
    await sync_to_async(waiting.refuse_in_transaction)("await_for")
    for pause in waiting.pauses(timeout):
        await asyncio.sleep(pause)
        turn, is_settled = await sync_to_async(waiting.look_at)(turn.pk)
        if is_settled:
            break
    return turn
