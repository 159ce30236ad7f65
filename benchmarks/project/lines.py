"""The backlog that `claims` takes its turns from."""

import time

from django.conf import settings
from django.test import override_settings

import agentkit
from agentkit.engine import fair_share
from agentkit.engine.locks import locked_turn
from agentkit.engine.runner.run import TurnRun
from agentkit.engine.transitions import lines, turns
from agentkit.models import Turn
from benchmarks.harness.report import expect
from benchmarks.project.cloning import multiply

LIMITS = {"no limit": None, "a limit": 50, "passing a full tenant": 1}


def fill_lines(total: int, each: int | None) -> int:
    agentkit.send(agentkit.start("plain", tenant="tenant-0"), "Import this.")
    tenant = f"'tenant-' || n / {each or total}"
    key = f"('x' || right(encode(sha256(({tenant})::bytea), 'hex'), 16))::bit(64)::bigint & {lines.LAST_KEY}"
    multiply(total, days=1, instead={"agentkit.Conversation.tenant": tenant, "agentkit.Turn.line": key})
    for head in lines.heads():
        expect("the key of a line", head.line, lines.key_of(head.conversation.tenant))
    return Turn.objects.claimable().count()


def time_claim(case: str) -> float:
    """From the hint to the claim's commit. The backlog is as long afterwards as it was before."""
    with override_settings(AGENTKIT={**settings.AGENTKIT, "MAX_RUNNING_TURNS": LIMITS[case]}):
        hint = next(lines.heads()).pk
        filling = other = None
        if case == "passing a full tenant":
            filling = _claim(hint)
            other = agentkit.send(agentkit.start("plain", tenant="other"), "Help.")
            # The worst case: the full tenant's line is looked at first.
            vars(fair_share)["_last_served"] = other.line
        began = time.perf_counter()
        run = _claim(hint)
        seconds = time.perf_counter() - began
        if other:
            expect("the turn that was claimed", run.turn.pk, other.pk)
            agentkit.cancel(other)
        with locked_turn((filling or run).turn.pk) as turn:
            assert turn
            turns.unclaim(turn, "time_slice")
    return seconds


def _claim(hint: str) -> TurnRun:
    run = fair_share.claim_next(hint, lambda: False)
    assert run, "no turn was claimed"
    return run
