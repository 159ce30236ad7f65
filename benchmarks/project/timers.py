"""The timers that `waits` sets off."""

import time
from datetime import datetime, timedelta

from django.utils import timezone

import agentkit
from agentkit.models import ToolExecution, Turn
from agentkit.tasks import sweep_stale_turns
from benchmarks.harness.report import expect


def count_woken(count: int) -> int:
    some = list(Turn.objects.values_list("pk", flat=True)[:count])
    Turn.objects.filter(pk__in=some).update(wake_at=timezone.now() - timedelta(seconds=1))
    return list(sweep_stale_turns(dry_run=True).values()).count("woken")


def time_timers(script: str, answer: str, count: int, over_seconds: float) -> list[float]:
    """For each timer, the seconds from its time until its turn was woken. They are spread over the sweep's cycle."""
    turns = []
    for _ in range(count):
        turns.append(agentkit.send(agentkit.start("punctual"), script))
        time.sleep(over_seconds / count)
    give_up_at = time.monotonic() + 60
    while Turn.objects.unended().exists() and time.monotonic() < give_up_at:
        time.sleep(0.1)
    delays = []
    for execution in ToolExecution.objects.exclude(wait=None).select_related("turn"):
        expect("the answer after a timer", execution.turn.output_text, answer)
        (woken,) = [entry["at"] for entry in execution.turn.timeline if entry.get("reason") == "woken"]
        assert execution.wait_expires_at
        delays.append((datetime.fromisoformat(woken) - execution.wait_expires_at).total_seconds())
    expect("the timers", len(delays), len(turns))
    return delays
