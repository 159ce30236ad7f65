"""A hint may be spent on any tenant's turn, so one tenant's trouble must not lose it or hold it up."""

from datetime import timedelta

import pytest
from django.db.models import F

from agentkit.engine import fair_share
from agentkit.engine.transitions import lines
from agentkit.models import Turn
from agentkit.tasks import advance_turn
from tests.support.helpers import drain, fresh, in_thread, queued, send_for
from tests.support.provider import Raw
from tests.support.turns import abandoned_turn


@pytest.mark.parametrize("limit", [None, 1])
def test_a_hint_is_not_dropped_while_a_line_that_was_passed_has_gained_a_turn(tenants, monkeypatch, configure, limit):
    configure(MAX_RUNNING_TURNS=limit)
    early, late = sorted(["north", "south"], key=lines.key_of)
    first = send_for(late)
    (hint,) = queued()
    sent = []

    def meanwhile():
        del tenants[late]
        sent.append(send_for(early))
        (its_hint,) = queued()
        fair_share._last_served = lines.key_of(early)  # another process has its own place in the round
        advance_turn(its_hint)

    tenants[late] = lambda: in_thread(meanwhile).result() or {}
    monkeypatch.setattr(fair_share, "_last_served", 0)
    advance_turn(hint)
    drain()
    assert [fresh(first).status, fresh(sent[0]).status] == ["completed", "completed"]


def make_older(turns):
    for place, turn in enumerate(reversed(turns), 1):
        Turn.objects.filter(pk=turn.pk).update(in_line_since=F("in_line_since") - timedelta(seconds=5 * place))


@pytest.mark.parametrize("lost", [1, 3])
def test_lost_hints_do_not_leave_each_later_turn_waiting_for_the_next_ones(model, lost):
    earlier = [send_for("north") for _ in range(lost)]
    assert len(queued()) == lost
    make_older(earlier)
    later = send_for("north")
    drain()
    assert [fresh(turn).status for turn in [*earlier, later]] == ["completed"] * (lost + 1)


def test_eager_celery_does_not_run_one_turn_inside_the_claim_of_another(model, settings):
    make_older([send_for("north", "first"), send_for("north", "second")])
    settings.CELERY_TASK_ALWAYS_EAGER = True
    send_for("north", "third")
    assert model.prompts[0].texts("user") == ["first"]


def test_a_backlog_whose_hints_come_in_order_needs_no_more_of_them(model):
    turns = [send_for("north") for _ in range(4)]
    make_older(turns)
    for hint in queued():
        advance_turn(hint)
    assert [fresh(turn).status for turn in turns] == ["completed"] * 4
    assert queued() == []


def test_a_protocol_that_cant_be_imported_fails_only_its_own_tenants_turn(tenants):
    tenants["north"] = {"PROVIDERS": {"fake": {"PROTOCOL": ".Gateway"}}}
    turns = [send_for(tenant) for tenant in ("north", "south", "south")]
    drain()
    assert [fresh(turn).status for turn in turns] == ["failed", "completed", "completed"]


def test_a_back_off_gives_way_to_an_idle_tenant_that_was_lately_at_its_limit(model, tenants):
    tenants["south"] = {"MAX_RUNNING_TURNS": 1}
    send_for("south", "earlier")
    drain()

    def limited(prompt):
        in_thread(send_for, "south", "south").result()
        return Raw(429, headers={"Retry-After": "2"})

    model.will(limited)
    send_for("north", "north")
    drain()
    assert [prompt.texts("user")[0] for prompt in model.prompts] == ["earlier", "north", "south"]


@pytest.fixture
def held(tenants):
    """North's turns that wait at its limit, and whose hints have been dropped."""
    tenants["north"] = {"MAX_RUNNING_TURNS": 1}
    abandoned_turn(tenant="north")
    turns = [send_for("north") for _ in range(5)]
    drain()
    return turns


def test_other_tenants_turns_dont_wait_for_a_full_tenants_settings(held, tenants):
    lookups = []
    tenants["north"] = lambda: lookups.append("north") or {"MAX_RUNNING_TURNS": 1}
    others = [send_for("south") for _ in range(3)]
    drain()
    assert [fresh(turn).status for turn in others] == ["completed"] * 3
    assert lookups == []


def test_a_lookup_that_fails_for_a_moment_does_not_fail_a_backlog_that_had_no_room(held, tenants):
    tenants["north"] = lambda: 1 / 0
    advance_turn(held[0].pk)
    assert [fresh(turn).status for turn in held] == ["failed"] + ["pending"] * 4
