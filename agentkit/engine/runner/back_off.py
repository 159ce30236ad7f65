"""The wait between two attempts at a model call."""

import time
from datetime import timedelta

from agentkit.engine.runner.run import Step, TurnRun
from agentkit.engine.transitions import lines, turns
from agentkit.sql import pools

# A longer wait parks the turn, so that it holds no worker.
LONGEST_SLEEP = 5
# How often a sleeping turn looks whether another tenant needs its worker.
LOOK_EVERY = 0.25


def next_step(run: TurnRun) -> "BackOffStep | None":
    if run.retry_in <= LONGEST_SLEEP and not run.gives_way:
        return BackOffStep(run, run.retry_in)
    turns.park(run.turn, "retry", wake_at=run.turn.conversation.locked_at + timedelta(seconds=run.retry_in))
    return None


class BackOffStep(Step[None]):
    """A short sleep. It is cut short, and the turn parked for the rest, if it keeps another tenant waiting."""

    def __init__(self, run: TurnRun, seconds: float) -> None:
        self.run = run
        self.seconds = seconds

    def perform(self) -> None:
        run = self.run
        run.retry_in = 0
        has_line = lines.has_line(run.turn)
        ends_at = time.monotonic() + min(self.seconds, run.claim.seconds_left)
        while (left := ends_at - time.monotonic()) > 0 and not run.claim.lost.is_set():
            if has_line and lines.others_are_kept_waiting(run.turn):
                run.retry_in = left
                run.gives_way = True
                return
            pools.release()
            run.claim.lost.wait(min(left, LOOK_EVERY) if has_line else left)
