import threading

import pytest
from django.core.management import CommandError
from django.db import connection, transaction

import agentkit
from agentkit import Budget, tool
from agentkit.definitions import registry
from agentkit.engine.locks import locked_conversation, locked_turn
from agentkit.engine.runner.run import current_run
from agentkit.models import Conversation, Turn
from agentkit.tasks import advance_turn, sweep_stale_turns
from tests.engine.counting import database_work
from tests.support.helpers import (
    Crash,
    age,
    assert_sound,
    at_commit,
    at_once,
    drain,
    eventually,
    fresh,
    in_thread,
    queued,
    recover,
    statuses,
    sweep,
)
from tests.support.provider import call


def crash():
    raise Crash


@pytest.fixture
def orphan(chat):
    """A running turn whose worker died in its first model call."""
    turn = agentkit.send(chat, "hi")
    with at_commit(2, "crash-after"):
        drain()
    assert turn.model_calls.get().status == "running"
    return turn


def test_a_silent_running_turn_is_resumed_and_its_lost_call_is_on_record(orphan):
    assert sweep() == "Swept: nothing to do.\n"
    age(31)
    assert sweep() == f"{orphan.pk} resumed\nSwept: 1 resumed.\n"
    assert fresh(orphan).recoveries == 1
    drain()
    assert fresh(orphan).status == "completed"
    assert [each.status for each in orphan.model_calls.all()] == ["interrupted", "completed"]


def test_the_commands_options(orphan):
    age(10)
    assert f"{orphan.pk} would be resumed" in sweep("--older-than", "5", "--dry-run")
    assert fresh(orphan).status == "running"
    assert queued() == []
    pending = agentkit.send(agentkit.start("bot"), "hi")
    age(10)
    assert "2 stale" in sweep("--older-than", "5", "--no-resume")
    assert fresh(orphan).status == "stale"
    assert fresh(pending).error["code"] == "stale"
    with pytest.raises(CommandError, match="zero or more"):
        sweep("--older-than", "-1")


def test_the_sweep_is_also_a_task_and_many_at_once_recover_a_turn_once(orphan):
    age()
    assert sweep_stale_turns.name == "agentkit.sweep_stale_turns"
    assert [done for done in at_once([sweep_stale_turns] * 5) if done] == [{orphan.pk: "resumed"}]
    assert fresh(orphan).recoveries == 1
    assert queued() == [orphan.pk]


def test_a_beat_that_was_under_way_when_the_turn_was_let_go_does_not_hide_it(agent, model, chat, configure):
    configure(HEARTBEAT_INTERVAL=0.02)
    has_begun, may_land = threading.Event(), threading.Event()

    def crash_during_a_beat():
        current_run.get().claim.on_beat = lambda: (has_begun.set(), may_land.wait(30))
        assert has_begun.wait(30)
        raise Crash

    agent(tool(crash_during_a_beat, effect="read"))
    model.will(call("crash_during_a_beat"))
    turn = agentkit.send(chat, "hi")
    with pytest.raises(Crash):
        drain()
    age()
    may_land.set()
    eventually(lambda: "agentkit-heartbeat" not in [each.name for each in threading.enumerate()])
    assert f"{turn.pk} resumed" in sweep()


def test_a_lost_message_is_sent_again_with_backoff_and_uses_no_recovery(chat):
    turn = agentkit.send(chat, "one")
    behind = agentkit.send(chat, "two")
    queued()
    sent = []
    for _ in range(8):
        age(31)
        sweep()
        sent.append(queued())
    assert sent == [[turn.pk], [], [turn.pk], [], [], [], [turn.pk], []]
    assert fresh(turn).recoveries == 0
    assert fresh(turn).seconds_left is None
    age()
    advance_turn(turn.pk)
    assert "nothing to do" in sweep("--no-resume")  # its long wait in the queue was not silence
    assert fresh(turn).status == "completed"
    assert fresh(behind).status == "pending"


def test_a_turn_that_keeps_killing_its_worker_goes_stale_and_the_conversation_goes_on(agent, model, chat):
    agent(tool(lambda: "A", name="a"), tool(crash, name="b", effect="read"))
    model.will([call("a"), call("b")])
    turn = agentkit.send(chat, "hi")
    for _ in range(4):
        with pytest.raises(Crash):
            recover()
    recover()
    assert fresh(turn).status == "stale"
    assert statuses(turn) == ["completed", "cancelled"]

    assert agentkit.run(chat, "hi").status == "completed"
    assert model.prompts[-1].texts("result") == ["A", "Error: The tool did not run, because the turn ended first."]


def test_progress_resets_the_count_of_recoveries(agent, model, chat, configure):
    configure(MAX_RECOVERIES=1)
    attempts = []

    @tool
    def flaky(n: int):
        attempts.append(n)
        raise Crash

    agent(flaky)
    model.will(*(call("flaky", n=n) for n in range(3)))
    turn = agentkit.send(chat, "hi")
    for _ in range(3):
        with pytest.raises(Crash):
            recover()
    recover()
    assert fresh(turn).status == "completed"
    assert attempts == [0, 1, 2]


def test_a_slow_but_live_tool_is_never_swept_and_a_hung_one_is_failed(agent, model, chat, configure):
    configure(HEARTBEAT_INTERVAL=0.05, STALE_AFTER=0.6)
    release = threading.Event()
    agent(tool(lambda: release.wait(30), name="hang"), budget=Budget(seconds=1.5))
    model.will(call("hang"))
    turn = agentkit.send(chat, "hi")
    worker = in_thread(drain)
    assert eventually(sweep_stale_turns) == {turn.pk: "failed"}
    release.set()
    worker.result(10)
    assert fresh(turn).error["code"] == "budget_seconds"
    assert statuses(turn) == ["interrupted"]
    assert_sound()


def test_an_outage_does_not_count_against_the_time_budget(orphan):
    age(86400)
    sweep()
    assert fresh(orphan).seconds_left == pytest.approx(600, abs=5)


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has no row locks")
def test_a_locked_turn_is_skipped_and_holds_up_no_other(orphan):
    other = agentkit.send(agentkit.start("bot"), "hi")
    age()
    with transaction.atomic():
        Turn.objects.select_for_update().get(pk=orphan.pk)
        assert in_thread(sweep_stale_turns).result(10) == {other.pk: "resent"}


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has no row locks")
def test_a_sweep_that_skips_a_conversation_leaves_its_turn_to_the_one_that_has_it(orphan):
    has_skipped, may_go = threading.Event(), threading.Event()

    def skip():
        with locked_turn(orphan.pk, skip_locked=True) as turn:
            has_skipped.set()
            assert may_go.wait(10)
            return turn

    age()
    with locked_conversation(orphan.conversation_id):
        other = in_thread(skip)
        assert has_skipped.wait(10)
        swept = sweep_stale_turns()
        may_go.set()
    assert other.result(10) is None
    assert swept == {orphan.pk: "resumed"}


def test_a_time_slice_hands_the_turn_back_between_steps(agent, model, chat, configure):
    configure(TIME_SLICE=0)
    agent(tool(lambda: 1, name="one"))
    model.will(call("one"))
    turn = agentkit.send(chat, "hi")
    advance_turn(*queued())
    assert fresh(turn).status == "pending"
    assert statuses(turn) == ["pending"]
    assert fresh(turn).seconds_left < 600
    drain()
    assert fresh(turn).status == "completed"
    assert fresh(turn).recoveries == 0


@pytest.mark.parametrize("kind", ["agent", "tool"])
@pytest.mark.parametrize("deployed", [True, False])
def test_a_worker_that_is_behind_waits_for_the_deploy_but_not_for_ever(agent, model, chat, configure, kind, deployed):
    configure(TIME_SLICE=0)
    new = tool(lambda: 1, name="new")
    agent(new)
    model.will(call("new"))
    turn = agentkit.send(chat, "hi")
    advance_turn(*queued())
    registry.agents.pop("bot") if kind == "agent" else agent()
    drain()
    assert fresh(turn).status == "waiting"

    if deployed:
        agent(new)
    recover()
    turn = fresh(turn)
    if deployed:
        assert turn.status == "completed"
        assert statuses(turn) == ["completed"]
    else:
        assert turn.error["code"] == f"unknown_{kind}"
        assert "Restart the workers" in turn.error_detail
    assert_sound()


@pytest.mark.slow
def test_a_sweep_does_the_same_work_for_each_turn_however_many_there_are():
    def cost_of(count):
        Conversation.objects.all().delete()
        for _ in range(count):
            agentkit.send(agentkit.start("bot"), "hi")
        age()
        with database_work() as cost:
            assert list(sweep_stale_turns().values()) == ["resent"] * count
        return cost

    small = cost_of(10)
    large = cost_of(100)
    assert large.queries <= 10 * small.queries
    assert large.rows <= 10 * small.rows
