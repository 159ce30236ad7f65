"""Parking a turn while its providers are down, for an agent with an `outage_timeout`. All of it is inside the fence.

A round asks each of the turn's models. If none answers and one of them was down, the turn is parked until the next.
"""

import random
from datetime import timedelta

from agentkit.engine.runner import back_off
from agentkit.engine.runner.run import TurnRun
from agentkit.engine.transitions import turns
from agentkit.exceptions import OUTAGE_CODES, ConfigurationError, ModelError
from agentkit.models.engine_keys import TurnOptions

# A wait is drawn from a range that ends at about the outage's age, but between these. So it spans several sweeps.
SHORTEST_RANGE = 60
LONGEST_RANGE = 120


def is_waited_out(run: TurnRun, error: ModelError | ConfigurationError) -> bool:
    is_outage = isinstance(error, ModelError) and error.transient and error.code in OUTAGE_CODES
    return is_outage and bool(run.agent.outage_seconds)


def seconds_left(run: TurnRun) -> float:
    now = run.turn.conversation.locked_at
    return run.agent.outage_seconds - (now - (run.turn.outage_since or now)).total_seconds()


def admit_retry(run: TurnRun, retry_after: float | None) -> bool:
    """Whether an ordinary retry may follow. A wait for one that is long enough to park the turn counts as outage."""
    if run.turn.outage_since and run.turn.engine_options.outage_rounds:
        return False  # each model is asked only once a round, so that a worker is held for no longer than that
    if retry_after is None or retry_after <= back_off.LONGEST_SLEEP:
        return True
    _start_clock(run)
    return retry_after <= seconds_left(run)


def note_down(run: TurnRun) -> None:
    _start_clock(run)
    run.turn.add_options(TurnOptions(was_down_this_round=True))


def _start_clock(run: TurnRun) -> None:
    turn = run.turn
    if turn.outage_since is None:
        turn.add_options(TurnOptions(outage_rounds=0, was_down_this_round=False))
        turn.write(outage_since=turn.conversation.locked_at)


def park(run: TurnRun, error: ModelError | ConfigurationError) -> bool:
    """At the end of a round. Returns whether it did."""
    turn = run.turn
    options = turn.engine_options
    if not (turn.outage_since and options.was_down_this_round) or error.code == "content_filter":
        return False
    now = turn.conversation.locked_at
    timeout = run.agent.outage_seconds
    age = (now - turn.outage_since).total_seconds()
    if age >= timeout:
        return False
    longest = min(max(age, SHORTEST_RANGE), LONGEST_RANGE, timeout / 2)
    asked = error.retry_after if isinstance(error, ModelError) else None
    wait = min((asked or 0) + random.uniform(longest / 10, longest), timeout - age)
    seconds_before_round = turn.seconds_left
    turns.park(turn, "outage", wake_at=now + timedelta(seconds=wait))
    turn.add_options(TurnOptions(outage_rounds=(options.outage_rounds or 0) + 1, was_down_this_round=False))
    turn.write(fallbacks=0, model_retries=0, context_window=None if turn.fallbacks else turn.context_window)
    if options.outage_rounds:  # or rounds of timeouts would use up its time budget first
        turn.write(seconds_left=seconds_before_round)
    return True
