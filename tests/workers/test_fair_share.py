"""Real workers that several tenants compete for."""

import pytest

from agentkit.models import Turn
from tests.support.helpers import fresh
from tests.support.provider import Reply, call
from tests.support.turns import all_ended, by_input, ended, send, until

pytestmark = pytest.mark.services


def test_a_tenants_one_turn_starts_within_the_next_few_behind_anothers_hundred(start_worker, model):
    model.default = Reply(["ok"], delay=0.05)
    for number in range(100):
        send(str(number), tenant="importer")
    start_worker(pool="threads", slots=4)
    until(lambda: len(model.prompts) >= 4)
    turn = send("customer", tenant="shop")
    started_before = Turn.objects.exclude(started_at=None).count()

    started_at = ended(turn).started_at
    assert Turn.objects.filter(started_at__lt=started_at).count() - started_before <= 8
    assert {each.status for each in all_ended()} == {"completed"}  # with no sweep to make up for a lost hint


def test_the_limit_holds_across_workers_and_the_room_of_a_killed_one_is_used_again(
    start_worker, model, configure, short_lease, gate
):
    configure(MAX_RUNNING_TURNS=2)
    model.default = by_input(Hold=[call("read", gate=gate.path)])
    victim = start_worker(pool="threads", slots=4)
    turns = [send("Hold", tenant="north") for _ in range(6)]
    until(lambda: len(gate.entrants()) == 2)
    start_worker(pool="prefork", slots=3)
    assert ended(send("Go", tenant="south")).status == "completed"
    assert [fresh(turn).status for turn in turns] == ["running"] * 2 + ["pending"] * 4

    victim.kill()
    until(lambda: len(gate.entrants()) == 4)
    assert ended(send("Go", tenant="south")).status == "completed"
    assert Turn.objects.filter(status="running").count() == 2
    gate.open()
    assert {each.status for each in all_ended()} == {"completed"}
