"""The agent loop. Starting, resuming after an approval and recovering from a crash are all this code."""

from contextlib import suppress
from functools import partial

from django.utils.translation import gettext

from agentkit.definitions.agents import Directed
from agentkit.engine.runner import asking, tools
from agentkit.engine.runner.work import Action, Outcome, Work, again, nothing
from agentkit.engine.transitions import turns
from agentkit.models import Turn, db
from agentkit.models.batch import Outdated


def drive(work: Work) -> None:
    try:
        action = commit(work, nothing)
        while action is not None:
            work.actions_done += 1
            action = action(partial(commit, work))
    finally:
        work.files.clear()  # now, since the garbage collector may be a long time coming


def commit(work: Work, outcome: Outcome) -> Action | None:
    """One transaction records the last action and begins the next, so a step costs two commits."""

    def attempt(*, trusting_cache: bool) -> Action | None:
        with work.transaction(trusting_cache=trusting_cache):
            outcome()
            return next_action(work) if work.turn.status == Turn.Status.RUNNING else None

    # Usually nobody else has touched the turn. A director runs the project's code, which is asked only once.
    if not (db.connection().in_atomic_block or isinstance(work.agent, Directed)):
        with suppress(Outdated):
            return db.persist(partial(attempt, trusting_cache=True))
    return db.persist(partial(attempt, trusting_cache=False))


def next_action(work: Work) -> Action | None:
    """Calls without a result are run. Otherwise the model is asked. None means that the claim has ended."""
    if learn := work.learn_of_doubts():
        return learn
    tools.screen(work)
    if work.claim.seconds_left <= 0:
        message = gettext("The turn used up its {seconds} seconds.").format(seconds=work.agent.budget.seconds)
        turns.fail(work.turn, "budget_seconds", message)
    elif work.actions_done and not work.retry_in and (reason := work.should_yield()):  # or the wait would be lost
        turns.hand_back(work.turn, reason)
    elif work.calls:
        return tools.begin(work)
    elif isinstance(work.agent, Directed):
        work.agent.direct(work)
        return again if work.turn.status == Turn.Status.RUNNING else None
    else:
        return asking.begin(work)
    return None
